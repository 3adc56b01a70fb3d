"""Supervised processes."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from support.repos import MERGE, agent, gate, note, notes, plan, processes_of
from support.waiting import until
from turnkeeper import WrongStatus, processes
from turnkeeper.spool import Spool
from turnkeeper_workers.coding.command import tree
from turnkeeper_workers.coding.command.supervisor import log

STUBBORN = f"trap '{note('INT')}' INT; trap '{note('TERM')}' TERM; {note('up')}; while :; do sleep 0.05; done"


def run(script, **fields):
    return {"name": "step", "run": script, **fields}


def command_of(yard):
    return next(each for each in yard.client.list() if each.kind == "command")


def process_of(command):
    return psutil.Process(next(event.data["pid"] for event in command.events() if event.type == "command.started"))


def test_a_command_leads_its_own_group_is_recorded_first_and_holds_no_worker(yard, repo):
    started = yard.start(plan(repo, run(f"{note('$$')}; {gate('go')}")))
    yard.until(notes)
    command = command_of(yard)

    assert process_of(command).pid == os.getpgid(int(notes()[0])) == int(notes()[0])
    assert {each.status for each in yard.client.list()} == {"waiting"}
    assert yard.finish(started.cancel() and started).status == "cancelled"


def test_a_process_does_nothing_if_a_cancel_comes_before_its_identity_is_stored(yard, repo, monkeypatch):
    from turnkeeper_workers.coding.command import kind

    started, spawn = yard.start(plan(repo, run(note("ran")))), kind.spawn
    monkeypatch.setattr(kind, "spawn", lambda *arguments: spawn(*arguments) or started.cancel())

    assert (yard.finish(started).status, notes()) == ("cancelled", [])
    yard.assert_is_tidy()


@pytest.mark.parametrize(
    ("fields", "error"),
    [({"timeout": "1s"}, "time-out of 1 s"), ({"stall": 1}, "printed nothing for 1 s"), ({}, None)],
)
def test_a_tree_is_interrupted_then_terminated_then_killed(yard, repo, fields, error):
    script = f"setsid sh -c 'trap \"\" INT TERM; exec env -i sleep 987' & {STUBBORN}"
    started = yard.start(plan(repo, run(script, **fields)))
    yard.until_noted("up")
    below = process_of(command_of(yard)).children(recursive=True)
    if error is None:
        started.cancel()

    yard.finish(started)

    assert notes() == ["up", "INT", "TERM"]
    assert error in started.error.message if error else started.status == "cancelled"
    assert below and not any(each.is_running() for each in below)


def test_stragglers_are_killed_after_a_normal_exit(yard, repo):
    script = f"(setsid env -i sleep 987 & {note('$!')}); echo bye"

    assert yard.run(plan(repo, run(script))).status == "completed"
    assert not psutil.pid_exists(int(notes()[0]))


def test_a_process_that_only_has_the_same_pid_is_never_signalled(tmp_path):
    with subprocess.Popen(["sleep", "987"]) as stranger:
        identity = processes.identify("host", stranger.pid)
        for other in ({"started": identity["started"] - 0.01}, {"boot": "an earlier boot"}):
            tree.end_strays(Spool(tmp_path), identity | other, 0.1)
        assert stranger.poll() is None

        tree.end_strays(Spool(tmp_path), identity, 1)
        assert stranger.wait(10) < 0


def test_a_command_that_loses_its_supervisor_is_ended_and_run_again(yard, repo, probe):
    started = yard.start(plan(repo, agent(f"{note('up')}; {gate('go')}; touch a"), MERGE))
    yard.until_noted("up")
    first = process_of(command_of(yard))
    first.parent().kill()
    yard.until(lambda: notes() == ["up", "up"])
    assert not first.is_running() or first.status() == "zombie"
    probe.open("go")

    assert (yard.finish(started).status, started.usage.attempts) == ("completed", 2)


def test_interruptions_cannot_go_on_for_ever(yard, repo):
    started = yard.run(plan(repo, run(f"{note('up')}; kill -TERM $PPID; sleep 987")))

    assert (started.status, len(notes())) == ("blocked", 4)
    assert "interrupted 4 times" in started.reason


def test_a_plan_can_block_on_interrupted_work_and_resume_refuses_while_the_process_lives(yard, repo, probe):
    started = yard.start(plan(repo, agent(f"{note('up')}; {gate('go')}; touch a"), MERGE, interrupted="block"))
    yard.until_noted("up")
    orphan = process_of(command_of(yard))
    orphan.parent().kill()
    yard.until(lambda: started.refresh().status == "blocked")

    assert [each.model_extra for each in command_of(yard).waiting_for if each.kind == "orphan"] == [{}]
    with pytest.raises(WrongStatus, match=f"Process {orphan.pid} .* still lives"):
        started.resume()
    assert notes() == ["up"]
    probe.open("go")
    until(lambda: not processes_of(yard.settings.home))

    assert (yard.finish(started.resume()).status, notes()) == ("completed", ["up", "up"])


def test_a_command_gets_its_names_and_turnkeeper_but_no_credentials(either_yard, repo, tmp_path, monkeypatch):
    yard = either_yard
    urls = [url.get_secret_value() for url in (yard.settings.database_url, yard.settings.redis_url) if url]
    for number, url in enumerate(urls):
        monkeypatch.setenv(f"SOME_URL_{number}", url)
    monkeypatch.setenv("PGPASSWORD", "hunter22")
    monkeypatch.setenv("TURNKEEPER_DATABASE_URL", "postgresql://nobody@nowhere/none")
    monkeypatch.setenv("OF_THE_USER", "kept")
    dump = f"{sys.executable} -c 'import os, json; print(json.dumps(dict(os.environ)))' > {tmp_path}/env"

    yard.run(plan(repo, run(f"{dump}; turnkeeper migrate 2> {tmp_path}/refusal; true", env={"A": 1})), "the input")

    seen = json.loads((tmp_path / "env").read_text())
    assert (seen["TURNKEEPER_RUN_ID"], seen["TURNKEEPER_JOB"]) == (command_of(yard).id, "fix")
    assert (seen["TURNKEEPER_INPUT"], seen["OF_THE_USER"], seen["A"]) == ("the input", "kept", "1")
    assert not {*urls, "hunter22", "postgresql://nobody@nowhere/none"} & set(seen.values())
    assert "No such command 'migrate'" in (tmp_path / "refusal").read_text()


def test_output_is_redacted_and_can_be_followed_while_it_runs(either_yard, repo, probe, monkeypatch):
    yard = either_yard
    monkeypatch.setenv("VENDOR_API_KEY", "correct-horse-battery")
    nested = r'{"auth": {"token": {\n "value": "s3cr3t"\n}, "input_tokens": 5}}\n'
    script = (
        f"printf correct-ho; sleep 0.1; echo rse-battery; printf '{nested}'; printf 'a\\0\\377\\n' >&2; {gate('go')}"
    )
    started = yard.start(plan(repo, run(f"{script}; printf end; exit 1")))
    yard.until(lambda: "a\0�" in "".join(started.logs()))
    probe.open("go")
    yard.finish(started)

    text = "".join(command_of(yard).logs(follow=True))
    assert text.startswith('[redacted]\n{"auth": {"token": "[redacted]"') and text.endswith("end\n")
    assert '"input_tokens": 5' in text
    everything = text + json.dumps(started.report()) + str([list(each.events()) for each in yard.client.list()])
    assert "s3cr3t" not in everything and "horse" not in everything


def test_a_flood_of_output_keeps_its_start_and_its_end(yard, repo):
    yard.run(
        plan(
            repo, run("echo first; yes 'a line of text' | head -c 30000000; head -c 3000000 /dev/zero; echo; echo last")
        )
    )

    text = "".join(command_of(yard).logs())
    assert text.startswith("first\n") and text.endswith("[a long line is cut] \nlast\n")
    assert "characters are left out]" in text
    assert len(text) < (log.HEAD_CHARACTERS + log.TAIL_CHARACTERS) * 1.1


def test_a_signal_that_the_worker_ignores_reaches_the_command(yard, repo):
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        started = yard.run(plan(repo, run(["sh", "-c", "kill -INT $$; exit 0"])))
    finally:
        signal.signal(signal.SIGINT, before)

    assert "was killed (Interrupt)" in started.error.message
