"""Questions, messages, rework and retries with the work kept. Every agent here is scripted."""

import pytest

from support.repos import MERGE, agent, gate, note, notes, plan, repair, scripted, writer
from support.stepping import make_due
from turnkeeper import InvalidInput, WrongStatus

BUILD = {"name": "build", "agent": "scripted", "prompt": "Build it"}
ECHO = scripted(f'{note("agent")}; printf %s "$prompt" > prompt; echo x >> count')


def test_an_agent_asks_and_gets_the_answer_while_other_jobs_use_its_slots(either_yard, repo):
    yard, agents = either_yard, {"scripted": {"command": ["sh"], "max_parallel": 1}}
    jobs = {"a": {"stages": [agent("turnkeeper ask Which colour? > a"), MERGE]}, "b": writer("b")}
    run = yard.run(plan(repo, jobs=jobs, agents=agents, max_parallel=1))
    [asked] = [each for each in run.waiting_for if each.needs_a_person]
    assert (asked.kind, asked.prompt, repo.files()) == ("message", "Which colour?", {"README", "b"})

    yard.finish(run.send("Blue, $(not) red"))

    assert (run.refresh().status, repo.read("a"), run.usage.attempts) == ("completed", "Blue, $(not) red", 2)
    assert "unread" not in run.output["jobs"]["a"]


def test_time_outs_stand_still_for_a_question_and_one_that_times_out_exits_3(yard, repo):
    script = "turnkeeper ask Anyone? --timeout 5; echo $? > status"
    run = yard.start(plan(repo, agent(script, timeout=4.5, stall=4.5), MERGE))
    yard.until(lambda: run.refresh().status.ended)
    assert repo.read("status") == "3"


def test_an_agent_that_ends_before_its_answer_goes_again_with_it(yard, repo, probe):
    leave = f"turnkeeper ask Which colour? & turnkeeper ask Which colour? & {gate('leave')}"
    script = f'case $prompt in *Blue*) echo "$prompt" > prompt;; *) touch half; {leave};; esac'
    run = yard.run(plan(repo, BUILD, MERGE, agents=scripted(script)))
    job = yard.job(run)
    probe.open("leave")
    yard.until(lambda: yard.client.list(parent_id=job.id)[0].status == "completed")
    assert [each.kind for each in job.refresh().waiting_for] == ["message"]

    yard.finish(job.send("Blue", by="ann"))
    yard.finish(run)

    assert repo.read("prompt") == "Build it\n\n## You asked\nWhich colour?\n\n## ann answered\nBlue"
    assert "half" in repo.files()


def test_the_same_words_are_a_new_question_once_they_were_answered(yard, repo):
    run = yard.run(plan(repo, agent("turnkeeper ask More? >> a; turnkeeper ask More? >> a"), MERGE))
    for answer in ("yes", "no"):
        run.send(answer)
        yard.finish(run)
    assert repo.read("a") == "yes\nno"


def test_a_job_with_an_open_question_can_be_cancelled(yard, repo):
    run = yard.run(plan(repo, agent("turnkeeper ask Well?"), MERGE))
    run.cancel()
    assert yard.finish(run).status == "cancelled"
    yard.assert_is_tidy()


def test_a_message_reaches_the_next_attempt_and_one_that_reaches_none_is_shown(yard, repo, probe):
    agents = scripted(f'{note("up")}; {gate("go")}; printf %s "$prompt" > prompt')
    stages = [BUILD, {"run": "grep -q tabs prompt", "repair": True}, {"approval": "Land?"}, MERGE]
    run = yard.start(plan(repo, *stages, agents=agents))
    yard.until_noted("up")
    yard.job(run).send("Use tabs", by="ann")
    probe.open("go")
    assert yard.finish(run).waiting_for[0].pending_messages == []

    assert [each.text for each in run.send("Too late").refresh().waiting_for[0].pending_messages] == ["Too late"]
    yard.finish(run.approve())

    assert repo.read("prompt").endswith("## A message from ann\nUse tabs")
    assert run.output["jobs"]["fix"]["unread"] == 1
    with pytest.raises(WrongStatus, match="rework"):
        yard.job(run).send("Later still")


@pytest.mark.parametrize("first", [None, "deny", "approve", "cancel"])
def test_rework_sends_work_back_however_far_it_has_got(either_yard, repo, first):
    yard, stages = either_yard, [BUILD, {"run": note("check")}, {"approval": "Land?"}, MERGE]
    run = yard.run(plan(repo, *stages, agents=ECHO))
    if first:
        getattr(yard.job(run), first)()
        yard.finish(run)
    before = repo.head

    yard.job(run).rework("Rename it", by="ann")
    assert (yard.finish(run).status, repo.head) == ("waiting", before)
    yard.finish(run.approve())

    assert (run.status, notes(), repo.read("count")) == ("completed", ["agent", "check"] * 2, "x\nx")
    assert repo.read("prompt") == "Build it\n\n## ann sent the work so far back, with this note\nRename it"
    assert run.output["repos"]["app"]["merged"] == repo.head


def test_work_that_is_sent_back_while_its_agent_runs_does_not_land_first(yard, repo, probe):
    run = yard.start(plan(repo, BUILD, MERGE, agents=scripted(f"{note('up')}; {gate('go')}; echo x >> count")))
    yard.until_noted("up")
    run.rework("More")
    probe.open("go")
    assert (yard.finish(run).status, repo.read("count"), repo.moves()) == ("completed", "x\nx", 1)


def test_a_plan_that_was_rejected_is_accepted_anew_after_a_rework(yard, repo):
    run = yard.run(plan(repo, BUILD, MERGE, agents=ECHO, accept=[{"run": note("accept")}, {"approval": "Release?"}]))
    assert yard.finish(run.deny()).status == "failed"
    run.rework("Again")
    yard.finish(yard.finish(run).approve())
    assert (run.status, notes(), repo.read("count"), repo.moves()) == ("completed", ["agent", "accept"] * 2, "x\nx", 1)


def test_rework_needs_a_note_and_an_agent(yard, repo):
    run = yard.run(plan(repo, {"run": "false"}))
    for text, cause in (" ", "note is empty"), ("Again", "no job that has one"):
        with pytest.raises(InvalidInput, match=cause):
            run.rework(text)


@pytest.mark.parametrize("whose", ["plan", "job"])
@pytest.mark.parametrize(("keep_work", "count"), [(True, "x\nx"), (False, "x")])
def test_a_retry_can_keep_a_failed_agents_work(yard, repo, probe, whose, keep_work, count):
    run = yard.run(plan(repo, agent('echo x >> count; test -e "$PROBE/gate-go"'), MERGE))
    probe.open("go")
    (run if whose == "plan" else yard.job(run)).retry(keep_work=keep_work)
    assert (yard.finish(run).status, repo.read("count")) == ("completed", count)


def test_what_a_person_mends_after_a_failed_check_is_what_is_checked_and_lands(yard, repo):
    check = {"run": "grep -q mended README || { echo spoilt > README; false; }"}
    run = yard.run(plan(repo, agent(f"{note('agent')}; touch a"), check, MERGE))
    (yard.workspace(yard.job(run)) / "README").write_text("mended")
    yard.finish(run.retry(keep_work=True))
    assert (repo.read("README"), notes(), repo.files()) == ("mended", ["agent"], {"README", "a"})


def test_a_retry_that_keeps_the_work_has_its_repairs_again(yard, repo):
    check = {"run": "test $(wc -l < count) = 3", "repair": repair("echo x >> count")}
    run = yard.run(plan(repo, agent("echo x > count"), check, MERGE))
    assert (run.status, yard.finish(run.retry(keep_work=True)).status) == ("failed", "completed")


@pytest.mark.parametrize("wait", ["until", "merge"])
def test_what_a_person_changes_while_a_job_waits_is_checked(yard, repo, probe, wait):
    waits = [{"until": 'test -e "$PROBE/gate-go"', "every": 60}] * (wait == "until")
    jobs = {
        "slow": writer("slow", gate("go")),
        "fix": {"stages": [agent("touch a"), {"run": "test ! -e broken"}, *waits, MERGE]},
    }
    run = yard.start(plan(repo, jobs=jobs))
    yard.until(
        lambda: run.refresh().children and {"sleep", "integration"} & {it.kind for it in yard.job(run).waiting_for}
    )
    (yard.workspace(yard.job(run)) / "broken").touch()
    probe.open("go")
    make_due(yard.stepper)

    assert ('The stage "run" failed' in yard.finish(run).error.message, repo.files()) == (True, {"README", "slow"})
    assert "broken" in repo.files(yard.job(run).output["ref"])


def test_a_rework_that_fails_keeps_what_had_landed_and_under_acceptance_cannot_be_skipped(yard, repo):
    agents = scripted("case $prompt in *Fail*) exit 1;; esac; date +%N > a")
    for accept in [], [{"approval": "Release?"}]:
        run = yard.run(plan(repo, BUILD, MERGE, agents=agents, accept=accept))
        run.rework("Fail")
        report = yard.finish(run).report()
        assert report["jobs"][0]["landed"] == report["repos"]["app"]["landed"] == (None if accept else repo.head)
    with pytest.raises(WrongStatus, match="would land with the plan"):
        run.skip()


def test_a_rework_ends_an_open_question(yard, repo):
    run = yard.run(
        plan(repo, BUILD, MERGE, agents=scripted("case $prompt in *mind*) touch a;; *) turnkeeper ask Well?;; esac"))
    )
    run.rework("Never mind")
    assert (yard.finish(run).status, repo.files()) == ("completed", {"README", "a"})
