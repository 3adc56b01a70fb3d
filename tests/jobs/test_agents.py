"""Presets in jobs. The CLIs here are scripted: they replay what the real ones printed."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from support.processes import ROOT
from support.repos import MERGE, gate, note, notes, plan
from support.stepping import make_due

PRESETS = ["claude-code", "codex", "opencode"]


def replaying(preset, recording, then="", before="", **fields):
    path = shlex.quote(str(ROOT / f"tests/presets/recorded/{preset}.{recording}.txt"))
    script = f"{before}\nsed -n 's/^out //p' {path}; sed -n 's/^err //p' {path} >&2; {then}"
    return {"preset": preset, "command": ["sh", "-c", script], **fields}


def run_with(yard, repo, **agents):
    return yard.start(plan(repo, {"name": "build", "agent": list(agents)}, MERGE, agents=agents), "Work.")


@pytest.mark.parametrize("preset", PRESETS)
def test_usage_and_the_session_are_kept_when_a_cli_prints_its_success_and_never_exits(yard, repo, preset):
    run = yard.finish(run_with(yard, repo, coder=replaying(preset, "work", before="touch a", then="sleep 987")))

    assert (run.status, run.usage.input_tokens, run.usage.output_tokens) == ("completed", 450, 60)
    assert "a" in repo.files() and yard.evidence(yard.job(run))[0]["session"]
    yard.assert_is_tidy()


@pytest.mark.parametrize(
    ("agent", "status", "cause", "attempts"),
    [
        (replaying("claude-code", "400"), "failed", "400", 1),
        (replaying("codex", "interrupted"), "failed", "without its closing record", 1),
        (replaying("codex", "401"), "blocked", "Log it in", 0),
        (replaying("claude-code", "unattended"), "blocked", "unattended", 0),
    ],
)
def test_exit_0_does_not_pass_with_a_vendor_error_or_lost_output(yard, repo, agent, status, cause, attempts):
    run = yard.finish(run_with(yard, repo, coder=agent))

    assert (run.status, cause in str(run.error or run.reason), run.usage.attempts) == (status, True, attempts)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_rate_limit_cools_the_agent_down_gives_the_attempt_back_and_the_next_agent_goes(yard, repo, preset):
    agents = {"first": replaying(preset, "credit", then=note("first")), "second": {"command": note("second")}}

    for _ in range(2):
        run = yard.finish(run_with(yard, repo, **agents))
        assert (run.status, run.usage.attempts) == ("completed", 1)
    assert notes() == ["first", "second", "second"]
    assert [limit.subject for limit in yard.client.limits() if limit.cooldown_until] == ["agent:first"]


def test_a_lone_agent_waits_out_its_cooldown(either_yard, repo):
    yard = either_yard
    agent = replaying("claude-code", "429", then=note("tried"))
    run = run_with(yard, repo, coder=agent)
    yard.until(lambda: any("cooling down until" in (job.reason or "") for job in yard.client.list(name="fix")))
    assert (notes(), run.refresh().usage.attempts) == (["tried"], 0)

    make_due(yard.stepper)
    yard.until(lambda: len(notes()) == 2)


def test_a_list_of_agents_is_an_order_of_preference_under_their_limits(either_yard, repo, probe):
    yard, now = either_yard, datetime.now(UTC)
    agents = {
        "asleep": {
            "command": note("asleep"),
            "hours": f"{now + timedelta(hours=2):%H:%M}-{now + timedelta(hours=3):%H:%M}",
        },
        "best": {"command": f"{note('best')}; {gate('go')}", "max_parallel": 1},
        "spare": {"command": f"{note('spare')}; {gate('go')}", "max_parallel": 1},
    }
    runs = [run_with(yard, repo, **agents) for _ in range(3)]
    yard.until_noted("best", "spare")
    yard.stepper.run()
    assert sum(each.kind == "command" for each in yard.client.list()) == 2

    probe.open("go")
    yard.until(lambda: all(run.refresh().status == "completed" for run in runs))
    assert len(notes()) == 3 and "asleep" not in notes()


def test_a_repair_obeys_the_agents_limits(yard, repo):
    yard.client.set_limit("agent:scripted", concurrency=0)
    run = yard.start(plan(repo, {"run": "false", "repair": {"agent": "scripted", "prompt": f"{note('repair')}; exit"}}))
    yard.until(lambda: any("agent:scripted" in (job.reason or "") for job in yard.client.list(name="fix")))
    assert notes() == []

    yard.client.set_limit("agent:scripted")
    assert (yard.finish(run).status, notes()) == ("failed", ["repair"])


def test_a_budget_for_tokens_stops_the_next_launch(yard, repo):
    stages = [{"name": name, "agent": "coder"} for name in ("one", "two")]
    run = yard.run(plan(repo, *stages, agents={"coder": replaying("claude-code", "work")}, budget={"tokens": 500}))

    assert (run.status, "tokens is spent (510 of 500)" in run.reason, run.usage.attempts) == ("blocked", True, 1)


def test_a_cli_is_asked_to_stop_by_its_own_protocol_before_any_signal(yard, repo):
    script = f"trap '{note('INT')}' INT; {note('up')}; grep -q interrupt && {note('asked')}"
    run = yard.start(
        plan(repo, {"review": "critic"}, agents={"critic": {"preset": "claude-code", "command": ["sh", "-c", script]}})
    )
    yard.until_noted("up")
    run.cancel()

    assert (yard.finish(run).status, notes()) == ("cancelled", ["up", "asked"])
