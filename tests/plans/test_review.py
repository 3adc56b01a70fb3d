"""Reviews. Every reviewer here is scripted."""

import hashlib
import json

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from support.repos import MERGE, agent, gate, note, notes, plan, repair
from turnkeeper.plans import bundled

PASS = """echo '{"verdict": "pass"}'"""
SHA256 = hashlib.sha256(b"bug\n").hexdigest()
FINDING = {"severity": "high", "file": "a", "sha256": SHA256, "lines": [1, 1], "evidence": "It says bug."}


def answer(verdict="fail", **finding):
    return f"echo Thinking; echo '{json.dumps({'verdict': verdict, 'findings': [FINDING | finding]})}'"


def reviewed(repo, script, *before, **fields):
    review = {"name": "review", "review": "critic", **fields}
    return plan(
        repo,
        agent("echo bug > a; ln -s /etc/passwd link"),
        *before,
        review,
        MERGE,
        agents={"critic": {"command": script}},
    )


@pytest.mark.parametrize("verdict", ["warn", "fail"])
def test_findings_go_back_for_rework_and_the_checks_and_the_review_run_again(yard, repo, tmp_path, verdict):
    critic = f"cat > {tmp_path}/told; if grep -q bug a; then {answer(verdict)}; else {PASS}; fi"
    content = reviewed(repo, critic, {"name": "unit", "run": f"{note('unit')}; echo 7 passed"}, prompt="Be strict.")
    coder = f"tee {tmp_path}/asked | grep -q 'It says' && echo fine > a || echo bug > a"
    content["agents"]["scripted"] = {"command": coder}

    run = yard.run(content)

    assert (run.status, repo.read("a"), notes()) == ("completed", "fine", ["unit", "unit"])
    assert "a:1 (high): It says bug." in (tmp_path / "asked").read_text()
    told = (tmp_path / "told").read_text()
    assert told.startswith("Be strict.") and "+fine" in told and 'The check "unit" passed\n7 passed' in told
    assert [each["findings"] for each in yard.evidence(yard.job(run)) if each["verdict"]] == [[FINDING], []]


def test_rework_ends_after_three_rounds(yard, repo):
    run = yard.run(reviewed(repo, f"{note('review')}; {answer()}", repair=repair(note("rework"))))

    assert (run.status, notes()) == ("failed", ["review", "rework"] * 3 + ["review"])
    assert repo.head == repo.first


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo Looks good to me", "no whole JSON object"),
        (f"""{PASS}; echo '{{"verdict": "fail", "findings": ['""", "no whole JSON object"),
        ("""echo '{"verdict": "fail"}'""", "needs a finding"),
        (f"{PASS}; exit 1", "exited with status 1"),
        (answer(severity="awful"), "findings.0.severity"),
        (answer("pass", sha256="0" * 64), "is stale"),
        (answer(lines=[1, 2]), "which it does not have"),
        (answer(file="../a"), "outside the repository"),
        (answer(file="link"), "no plain file"),
    ],
)
def test_a_malformed_stale_or_escaping_answer_blocks(yard, repo, script, cause):
    run = yard.run(reviewed(repo, script))

    assert (run.status, cause in run.reason, repo.head) == ("blocked", True, repo.first)


def test_a_reviewer_can_answer_with_the_verdict_command(yard, repo):
    script = f"echo '{json.dumps([FINDING])}' | turnkeeper verdict warn 'One bug.' --findings -"

    assert "The review says warn. One bug.\na:1 (high)" in yard.run(reviewed(repo, script, rework=0)).error.message


def test_a_registered_reviewer_gets_no_tool_that_writes(yard, repo):
    model = TestModel(call_tools=[], custom_output_text='{"verdict": "pass"}', model_name="scripted")
    yard.agents = [Agent(model, name="judge")]

    assert yard.run(plan(repo, agent("touch a"), {"review": "judge"}, MERGE)).status == "completed"
    assert {tool.name for tool in model.last_model_request_parameters.function_tools} == {
        "read_file",
        "list_files",
        "shell",
    }


@pytest.mark.parametrize(
    "edit",
    [
        f"echo sly > a; {PASS}",
        f"echo sly > a; git commit -qam sly; {PASS}",
        f"git update-index --assume-unchanged a; echo sly > a; {PASS}",
        "echo sly > a; kill -9 $PPID $$",
    ],
)
def test_a_reviewer_that_edits_the_code_blocks_the_job_and_its_changes_are_kept(yard, repo, probe, edit):
    run = yard.run(reviewed(repo, f'if test -e "$PROBE/gate-behave"; then {PASS}; else {edit}; fi'))
    assert (run.status, "The reviewer changed a," in run.reason) == ("blocked", True)
    [ref] = [event.data["ref"] for event in yard.job(run).events() if event.type == "work.kept"]
    assert repo.read("a", ref) == "sly"

    probe.open("behave")
    assert (yard.finish(run.resume()).status, repo.read("a"), repo.read("a", ref)) == ("completed", "bug", "sly")


def test_a_reviewers_changes_are_listed_and_kept_after_a_cancel_too(yard, repo):
    run = yard.start(reviewed(repo, f"echo sly > a; {note('up')}; {gate('never')}"))
    yard.until_noted("up")
    run.cancel()

    assert yard.job(yard.finish(run)).output["changed_by_reviewer"] == ["a"]
    assert "The reviewer changed a," in yard.finish(run.retry()).reason


def test_a_pause_interrupts_a_reviewer_and_costs_no_attempt(yard, repo, probe):
    run = yard.start(reviewed(repo, f"trap '{note('INT')}; exit' INT; {note('up')}; {gate('go')}; {PASS}"))
    yard.until_noted("up")

    assert (yard.finish(run.pause()).status, notes()) == ("paused", ["up", "INT"])
    probe.open("go")
    assert (yard.finish(run.resume()).status, run.usage.attempts) == ("completed", 2)


def test_a_reviewer_cannot_hide_a_file_by_ignoring_it(yard, repo):
    run = yard.run(reviewed(repo, f"echo sly >> .git/info/exclude; touch sly; {PASS}"))

    assert "The reviewer changed sly," in run.reason


def test_a_finding_about_a_secret_is_redacted_and_still_a_finding(yard, repo):
    run = yard.run(reviewed(repo, answer(evidence="It has password=hunter2hunter2, and logs token="), rework=0))

    assert run.error.message.count("It has password=[redacted], and logs token=") == 1


def test_the_bundled_review_leaves_out_no_repository_whatever_their_names():
    urls = ["/one/api", "/one/api-3", "/two/api"]

    content = bundled.review(urls, "codex", None, fixes=0, check=None, merge=False, details={})

    assert list(content["repos"].values()) == urls
