"""A repository's set-up, kept between jobs. Every agent here is scripted."""

import sys

import pytest

from support.repos import MERGE, agent, note, notes, plan


def test_a_cached_environment_belongs_to_its_new_workspace_until_an_input_changes(yard, repo):
    repo.commit({"lock": "1", "src/app.py": "value = 0"})
    link = 'for site in venv/lib/*/site-packages; do echo "$PWD/src" > "$site/app.pth"; done; ln -s "$PWD/src" venv/src'
    setup = [f"{note('setup')}; {sys.executable} -m venv --without-pip venv; {link}", "git config own.setting 1"]
    settings = {"setup": setup, "cache": {"inputs": "lock"}}

    def change(value, more=""):
        check = f"venv/bin/python -Bc 'import app; assert app.value == {value}' && grep {value} venv/src/app.py"
        work = "! grep mess venv/pyvenv.cfg && git config own.setting && echo mess >> venv/pyvenv.cfg"
        work += f" && echo value = {value} > src/app.py"
        run = yard.run(plan(repo, agent(f"{work} {more}"), {"run": check}, MERGE, settings=settings))
        assert run.status == "completed"
        return yard.evidence(yard.job(run))[0]["cache"]

    assert [change(1), change(2, "&& echo 2 > lock"), change(3)] == [None, "hit", None]
    assert (notes(), {"venv/pyvenv.cfg", "venv/src"} & repo.files()) == (["setup"] * 2, set())


@pytest.mark.parametrize(
    ("more", "cache", "runs"), [("", True, 1), ("", False, 2), ("; echo x > README", True, 2), ("; false", True, 2)]
)
def test_only_a_set_up_that_passed_and_changed_no_tracked_file_is_kept(yard, repo, more, cache, runs):
    settings = {"setup": f"{note('setup')}; touch made{more}", "cache": cache}
    for _ in range(2):
        yard.run(plan(repo, {"run": "test -e made"}, settings=settings))
    assert len(notes()) == runs


def test_a_sandboxed_set_up_is_kept_with_its_cache_folder(yard, repo):
    settings = {"setup": 'date +%N | tee made > "$XDG_CACHE_HOME/made"', "cache": True}
    runs = [
        yard.run(plan(repo, {"run": 'cat made "$XDG_CACHE_HOME/made"'}, settings=settings, sandbox=True))
        for _ in range(2)
    ]
    printed = [yard.evidence(yard.job(run))[-1]["diagnostics"]["text"].split() for run in runs]
    assert printed[0] == printed[1] == [printed[0][0]] * 2
