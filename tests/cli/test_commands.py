"""The command line, as real processes."""

import json
import re
import shlex
import subprocess

import pytest

from support.processes import ROOT
from support.scripted import call, script
from support.waiting import until

SOURCE = "support.scripted"
AGENTS = "from pydantic_ai import Agent\nfirst = Agent('test', name='one')\nsecond = Agent('test', name='two')\n"


@pytest.mark.cold
@pytest.mark.fresh_database
def test_the_example_audits_a_folder_with_no_service_and_no_key(embedded):
    (folder := embedded.folder / "my café").mkdir()
    (folder / "app.py").write_text("password = 'correct horse'\n# " + "TODO: tidy\n")

    done = embedded.command("run", ROOT / "examples/auditor.py", "Audit the folder my café")

    assert done.returncode == 0
    assert "Possible secrets: my café/app.py:1" in done.stdout and "Unfinished work: my café/app.py:2" in done.stdout
    assert "-> find_secrets" in done.stderr and "Traceback" not in done.stderr


def test_ctrl_c_suspends_and_the_printed_command_continues(either, probe):
    other = either.client.start("scripted", script(name="other"))
    process = either.spawn("turnkeeper", "run", SOURCE, script([call("a", gate="go")], [call("b")]))
    until(lambda: "-> work" in process.logs() and probe.starts)

    process.kill("SIGINT")
    until(lambda: "Suspending" in process.logs())
    probe.open("go")

    assert process.wait() == 130
    assert probe.count("finish") == {"a": 1}
    continued = either.command(*shlex.split(re.search("To continue it: (.*)", process.logs())[1])[1:])
    assert (continued.returncode, continued.stdout, probe.starts) == (0, "done\n", {"a": 1, "b": 1})
    assert other.refresh().turns == 0, "`run` works on its own run only"


def test_resume_looks_for_the_run_in_the_store_that_its_source_chooses(embedded):
    (embedded.folder / "agents.py").write_text(
        f"{AGENTS}import os\nos.environ['TURNKEEPER_HOME'] = {str(embedded.settings.home)!r}  # As a .env would.\n"
    )
    run = embedded.client.start("one", "Hi")

    done = embedded.command("run", "agents.py", "--resume", run.id, TURNKEEPER_HOME=str(embedded.folder / "other"))

    assert (done.returncode, run.refresh().status) == (0, "completed"), done.stderr


def test_a_second_ctrl_c_stops_the_calls_in_flight(embedded, probe):
    process = embedded.spawn("turnkeeper", "run", SOURCE, script([call("a", gate="never")]))
    probe.wait_until(started={"a"})
    process.kill("SIGINT")
    until(lambda: "Suspending" in process.logs())
    process.kill("SIGINT")

    assert (process.wait(), embedded.client.list()[0].status) == (130, "queued")


def test_cancel_on_exit_cancels(embedded, probe):
    process = embedded.spawn("turnkeeper", "run", SOURCE, script([call("a", gate="never")]), "--cancel-on-exit")
    probe.wait_until(started={"a"})
    process.kill("SIGINT")

    assert (process.wait(), embedded.client.list()[0].status) == (1, "cancelled")


@pytest.mark.cold
def test_run_goes_on_after_kill_9_under_the_same_key(embedded, probe):
    arguments = ["run", SOURCE, script([call("a")], [call("b", gate="go")]), "--key", "k"]
    process = embedded.spawn("turnkeeper", *arguments)
    probe.wait_until(started={"b"})
    process.kill()
    probe.open("go")

    run = embedded.json(*arguments)

    assert (run["status"], run["output"], run["turns"], run["usage"]["input_tokens"]) == ("completed", "done", 3, 300)
    assert probe.starts == {"a": 1, "b": 2}


def test_a_second_process_starts_watches_and_steers(either, probe):
    run_id = either.command(
        "start", "scripted", script([call("a", "fail", unless="mended")]), "--tenant", "t"
    ).stdout.strip()
    assert either.json("pause", run_id)["status"] == "paused"
    assert either.command("wait", run_id, "--timeout", "0.1").returncode == 3
    either.start_worker()
    either.command("resume", run_id)

    failed = either.command("wait", run_id)
    assert (failed.returncode, failed.stdout) == (1, "") and "OSError: the disk is on fire" in failed.stderr
    probe.open("mended")
    either.command("retry", run_id)
    events = [json.loads(line) for line in either.command("events", run_id, "--follow", "--json").stdout.splitlines()]

    assert set(events[0]) == {"seq", "run_id", "type", "at", "data"} and events[-1]["type"] == "run.completed"
    assert either.command("wait", run_id).stdout == "done\n"
    assert [(run["id"], run["tenant"], run["waiting_for"]) for run in either.json("ls")] == [(run_id, "t", [])]
    assert "completed" in either.command("ls").stdout


def test_text_cannot_command_the_terminal(embedded):
    hostile = "\x1b]0;owned\x07[bold]\x9b2J"
    failed = embedded.command("run", SOURCE, script([call("a", "fail", unless="never", message=hostile)]))
    run_id = embedded.client.list()[0].id

    for text in (failed.stderr, embedded.command("show", run_id).stdout, embedded.command("events", run_id).stdout):
        assert "[bold]" in text and not set("\x1b\x07\x9b") & set(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_spec_in_yaml_runs_and_reads_its_prompt_from_standard_input(embedded, encoding):
    (embedded.folder / "café.yaml").write_bytes(
        "model: test\r\ninstructions: Sois bref, s'il te plaît.\r\n".encode(encoding)
    )

    assert embedded.command("run", "café.yaml", "-", input="\ufeffÇa va ?\r\n").returncode == 0
    request = embedded.client.list(name="café")[0].messages()[0]
    assert (request.instructions, request.parts[0].content) == ("Sois bref, s'il te plaît.", "Ça va ?\n")


@pytest.mark.parametrize("source", ["agents.py:second", "agents.py:two", "agents:two"])
def test_a_source_names_a_variable_or_an_agent_and_its_prints_stay_out_of_the_json(embedded, source):
    (embedded.folder / "agents.py").write_text(AGENTS + "print('loading')\n")

    assert embedded.json("run", source, "Hi")["name"] == "two"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "missing.py", "Hi"], "There is no file missing.py"),
        (["run", "no.such.module", "Hi"], "There is no module no.such.module"),
        (["run", "agents.py", "Hi"], "Name one: agents.py:one"),
        (["run", "agents.py:three", "Hi"], "It has: one, two"),
        (["run", "broken.py", "Hi"], "broken.py:2: ZeroDivisionError"),
        (["run", "broken.yaml", "Hi"], "broken.yaml is not a valid Pydantic AI agent spec"),
        (["start", "one", "Hi", "--deps", "{"], "--deps is not JSON"),
        (["approve", "0" * 32, "--args", "null"], "--args must be a JSON object"),
        (["show", "42"], "There is no run '42'"),
    ],
)
def test_wrong_input_exits_2_with_the_cause(embedded, arguments, message):
    for name, text in {"agents.py": AGENTS, "broken.py": "\n1 / 0\n", "broken.yaml": "model: [\n"}.items():
        (embedded.folder / name).write_text(text)

    refused = embedded.command(*arguments)

    assert (refused.returncode, refused.stdout) == (2, "")
    assert message in refused.stderr and "Traceback" not in refused.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["cancel", "--all", "--tenant", ""],
        ["cancel", "--all", "--parent", ""],
        ["retry", "--all", "--name", ""],
        ["prune", "--older-than", ""],
    ],
)
def test_an_unset_shell_variable_does_not_widen_what_is_cancelled_retried_or_pruned(embedded, arguments):
    run = embedded.client.start("scripted", "Go", tenant="acme")

    assert (embedded.command(*arguments).returncode, run.refresh().status) == (2, "queued")


def test_a_wrong_setting_is_named_without_its_value(embedded):
    refused = embedded.command("ls", TURNKEEPER_DATABASE_URL="mysql://app:hunter2@127.0.0.1/app")

    assert refused.returncode == 2
    assert (
        "TURNKEEPER_DATABASE_URL: must start with postgresql://" in refused.stderr and "hunter2" not in refused.stderr
    )


@pytest.mark.cold
@pytest.mark.fresh_database
def test_migrate_and_doctor(fleet, redis):
    assert fleet.json("doctor")["ok"]
    assert fleet.json("migrate")["from"] == 0
    assert "up to date" in fleet.command("migrate").stdout
    fleet.client.start("auditr", "Go")
    redis.client.config_set("maxmemory", "100mb")
    redis.client.config_set("maxmemory-policy", "allkeys-lru")

    report = fleet.command("doctor")

    assert report.returncode == 1 and "not-a-real-password" not in report.stdout
    assert 'No running worker has the agent "auditr"' in report.stdout and "noeviction" in report.stdout


def test_a_closed_pipe_is_no_error(embedded):
    run = embedded.client.start("scripted", "Go")
    process = embedded.spawn("turnkeeper", "events", run.id, stdout=subprocess.PIPE)
    process.popen.stdout.close()
    process.wait()

    assert process.logs() == ""
