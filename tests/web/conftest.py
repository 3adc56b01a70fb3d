import pytest

from support.browser import chromium
from support.site import Site


@pytest.fixture
def make_site():
    made = []

    def make(settings, **options):
        made.append(Site(settings, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def site(make_site, settings):
    return make_site(settings)


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser
