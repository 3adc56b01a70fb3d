import pytest

from support import frameworks, scripted_server
from support.provider import serving
from support.stepping import make_due


@pytest.fixture
def settings(embedded_settings):
    return embedded_settings


@pytest.fixture(params=frameworks.NAMES)
def framework(request):
    return frameworks.load(request.param)


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    with serving(scripted_server.respond) as url:
        yield url


@pytest.fixture
def build(framework, url):
    """A new agent each time, since its client belongs to the event loop that first uses it."""
    return lambda tools=scripted_server.TOOLS, **options: framework.build(url, tools, **scripted_server.MARKS | options)


@pytest.fixture
def finish():
    """Approve every call and let all time pass, until the run stands still for another reason."""

    def finish(stepper, run):
        while stepper.step() or make_due(stepper) or stepper.step() or approve(run):
            pass
        return run

    def approve(run):
        return [run.approve(request=each.id) for each in run.refresh().waiting_for if each.kind == "approval"]

    return finish
