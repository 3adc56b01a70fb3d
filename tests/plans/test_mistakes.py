"""What a plan's author probably did not mean."""

import unicodedata

import pytest

from turnkeeper import InvalidInput
from turnkeeper.plans import reading

HEAD = "version: 1\nrepos: {app: .}\nagents: {mine: {command: cat}}\njobs:\n  fix:\n    stages:\n"


def parse(stage, tmp_path, head=HEAD, **options):
    return reading.parse(f"{head}      - {stage}\n".encode(), tmp_path, "p.yaml", **options)


@pytest.mark.parametrize(
    ("stage", "input", "warning"),
    [
        ("agent: mine\n        prompt: Fix bug #12 today", "x", "p.yaml:8: YAML takes '#12 today' for a comment"),
        ("approval: Is it # ready", "x", "p.yaml:7: YAML takes '# ready' for a comment"),
        ('run: grep "a #b" c', "x", "p.yaml:7: YAML takes"),
        ("{agent: mine, prompt: '{inptu}'}", "x", "p.yaml:7: {inptu} is not {input}."),
        ("{agent: mine, prompt: '{{ input }}'}", "x", "p.yaml:7: {{ input }} is not {input}."),
        ("{agent: mine, prompt: '{item.title}'}", "x", "p.yaml:7: {item.title} stays as it is"),
        ("{agent: MINE}", "x", 'p.yaml:7: the agent "MINE" is not under `agents`. Did you mean "mine"?'),
        ("{agent: mine, prompt: 'Do {input}'}", "", "no input was given"),
        ("{agent: mine}", None, "has to be started with an input"),
        ("{run: 'echo {input}'}", "x", "Read $TURNKEEPER_INPUT there"),
    ],
)
def test_a_likely_mistake_gets_a_warning(tmp_path, stage, input, warning):
    [said] = parse(stage, tmp_path).warnings(input)
    assert warning in said


@pytest.mark.parametrize(
    "stage",
    [
        """{agent: mine, prompt: 'Answer {"a": {input}}, keep {name}, {id}, {it} and ${HOME} #1'}""",
        "run: make ${input}  # quick",
        "agent: mine\n        prompt: |\n          Fix #12\n        # a comment",
        "{agent: auditor, model: , prompt: Go}",
    ],
)
def test_what_is_meant_gets_none(tmp_path, stage):
    assert parse(stage, tmp_path).warnings("x") == []


@pytest.mark.parametrize("rest", ["keep the API}", "keep the API, name: a}", "model}"])
def test_a_comma_that_cuts_a_value_is_an_error(tmp_path, rest):
    with pytest.raises(InvalidInput, match=r"p.yaml:7: between braces a comma ends a value"):
        parse(f"{{agent: mine, prompt: Fix the bug, {rest}", tmp_path)


@pytest.mark.parametrize("name", ["réparé", "수정", "हिंदी"])
def test_a_name_is_the_same_however_it_is_composed(tmp_path, name):
    apart = unicodedata.normalize("NFD", name)
    head = HEAD.replace("mine", apart).replace("fix", apart)
    file = parse(f"{{agent: {name}}}\n  next: {{needs: {name}, stages: [{{agent: {apart}}}]}}", tmp_path, head)
    assert ([*file.plan.jobs], file.warnings("x")) == ([name, "next"], [])
    with pytest.raises(InvalidInput, match="duplicate key"):
        parse(f"{{run: a}}\n  {name}: {{stages: [{{run: a}}]}}", tmp_path, head)


def test_a_prompt_comes_from_a_file_but_never_for_a_plan_that_was_sent(tmp_path):
    (tmp_path / "p.md").write_bytes("\ufeffCafé\r\n{input}".encode())
    stage = "{agent: mine, prompt_file: p.md}"
    assert parse(stage, tmp_path).plan.jobs["fix"].stages[0].prompt == "Café\n{input}"
    with pytest.raises(InvalidInput, match=r"p.yaml:7: cannot read .*q.md"):
        parse(stage.replace("p.md", "q.md"), tmp_path)
    with pytest.raises(InvalidInput, match="sent as text"):
        parse(stage, tmp_path, enclosed=reading.Enclosed())
    listing = HEAD.replace("    stages", "    each: {run: touch ran}\n    stages")
    with pytest.raises(InvalidInput, match="sent as text"):
        parse("{run: a}", tmp_path, listing, enclosed=reading.Enclosed()).order("")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("repo", "api"),
    [
        ("'git@github.com:acme/app.git'", "https://api.github.com"),
        ("https://github.com/acme/app", "https://api.github.com"),
        ("{url: 'ssh://git@git.example:2222/acme/app.git', forge: github}", "https://git.example/api/v3"),
        ("{url: 'http://git.example:3000/sub/acme/app.git', forge: gitea}", "http://git.example:3000/sub/api/v1"),
    ],
)
def test_the_forge_follows_from_the_url(tmp_path, repo, api):
    forge = parse("pull_request: true", tmp_path, HEAD.replace("app: .", f"app: {repo}")).plan.repos["app"].forge
    assert (forge.api, forge.repo) == (api, "acme/app")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("github.com", "git.example", "`forge: github` or `forge: gitea`"),
        ("https://github.com/acme/app", ".", "needs the repository on its forge"),
        ("jobs:", "accept: [{run: a}]\njobs:", "before the plan has accepted it"),
        ("    stages", "    each: [a]\n    branch: fix\n    stages", "several jobs would push to fix"),
    ],
)
def test_a_pull_request_that_cannot_work_is_refused(tmp_path, old, new, cause):
    head = HEAD.replace("app: .", "app: https://github.com/acme/app").replace(old, new)
    with pytest.raises(InvalidInput, match=cause):
        parse("pull_request: true", tmp_path, head)
