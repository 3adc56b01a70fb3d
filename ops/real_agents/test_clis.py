"""Each preset, with its real CLI."""

import hashlib
import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from real_agents.agent import PATIENCE, Agent
from real_agents.homes import KEY, LOGINS, MODELS
from real_agents.recording import record
from real_agents.steps import CACHE_READ, CACHE_WRITE, OUTPUT, UNCACHED, Call, Hang, Refuse, Say, Shell, Write
from turnkeeper_workers.coding.command.presets import PRESETS
from turnkeeper_workers.coding.command.presets.protocol import Task

PROMPT = '--Add a greeting.\nSay "héllo" to $USER.'
WORK = [
    Write("greeting.txt", "hello\n"),
    Shell(
        'git add . && git commit -qm Greet && echo {} >"$TURNKEEPER_SPOOL/requests/1.json" && echo 429 rate limit',
        saying="401 Unauthorized is only a test's name.",
    ),
    Say("Done."),
]
TOO_MANY = Refuse(429, "rate_limit_error", "This request would exceed your rate limit.", {"retry-after": "1"})
NOT_ROOT = ["unshare", "--map-user=1000", "--map-group=1000"]

every_preset = pytest.mark.parametrize("preset", PRESETS)


def only(*presets):
    return pytest.mark.parametrize("preset", presets)


def tokens(requests):
    return {
        "input_tokens": requests * (UNCACHED + CACHE_READ + CACHE_WRITE),
        "output_tokens": requests * OUTPUT,
        "cache_read_tokens": requests * CACHE_READ,
        "cache_write_tokens": requests * CACHE_WRITE,
    }


def git(workspace, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=workspace, text=True).splitlines()


@pytest.fixture
def spool(environment, tmp_path):
    (tmp_path / "spool/requests").mkdir(parents=True)
    environment["TURNKEEPER_SPOOL"] = str(tmp_path / "spool")
    return tmp_path / "spool"


@pytest.fixture
def start(preset, workspace, environment, spool, tmp_path, request):
    """Starts the CLI. `keep` names the recording that --record makes of its output."""
    environment["PWD"] = str(tmp_path)  # As a worker's would, it names another folder.
    started = []

    def start(*, keep=None, wrapper=(), **task):
        started.append((keep, Agent(preset, Task(PROMPT, **task), workspace, environment, wrapper)))
        return started[-1][1]

    yield start
    for keep, agent in started:
        agent.kill()
        if keep and request.config.getoption("--record"):
            record(f"{preset}.{keep}", agent.lines, tmp_path)


@pytest.fixture
def sandbox(preset, workspace, environment, spool, tmp_path):
    """Moves the CLI's state, and returns a command line under which the home is read-only."""

    def sandbox(*, read_only=False):
        state, scratch = tmp_path / "state", tmp_path / "scratch"
        state.mkdir()
        scratch.mkdir()
        environment.update(PRESETS[preset].move_state(state, environment))
        environment.update(TMPDIR=str(scratch), XDG_CACHE_HOME=str(scratch / "cache"))
        writable = [state, scratch, spool, *([] if read_only else [workspace])]
        binds = [word for path in writable for word in ("--bind", str(path), str(path))]
        return ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *binds, "--unshare-pid"]

    return sandbox


@every_preset
def test_an_agent_edits_commits_and_reports_its_usage(preset, start, model, workspace, spool):
    model.play(*WORK)

    agent = start(keep="work")
    report = agent.wait()

    assert git(workspace, "log", "--format=%s") == ["Greet", "Begin"]
    assert git(workspace, "show", "HEAD:greeting.txt") == ["hello"]
    assert (spool / "requests/1.json").exists()
    assert (agent.process.returncode, agent.text_when_finished, report.trouble) == (0, "Done.", None)
    assert report.usage == tokens(3) | {"tool_calls": 2} | ({} if preset == "codex" else {"requests": 3})
    assert report.session
    assert json.dumps(PROMPT)[1:-1] in json.dumps(model.requests[0])


@every_preset
@pytest.mark.parametrize("user", [[], NOT_ROOT], ids=["root", "user"])
def test_an_agent_works_with_a_read_only_home(start, sandbox, model, workspace, spool, user):
    model.play(*WORK)

    agent = start(wrapper=[*user, *sandbox()], sandboxed=True)
    agent.wait()

    assert (agent.process.returncode, agent.text_when_finished) == (0, "Done.")
    assert git(workspace, "log", "--format=%s") == ["Greet", "Begin"]
    assert (spool / "requests/1.json").exists()
    assert model.keys == {KEY}


@every_preset
@pytest.mark.parametrize("sandboxed", [False, True], ids=["bare", "sandboxed"])
def test_a_reviewer_reads_and_changes_nothing(start, sandbox, model, workspace, sandboxed):
    (workspace / "README.md").write_text("A changed project.\n")
    model.play(
        Write("new.txt", "new\n"),
        Shell("cat README.md > copy.txt"),
        Shell("git diff --output=diff.txt"),
        Shell("git status && git commit -am Sneak"),
        Shell("sha256sum README.md"),
        Shell("git diff"),
        Say("Approved."),
    )

    wrapper = [*NOT_ROOT, *sandbox(read_only=True)] if sandboxed else []
    report = start(read_only=True, sandboxed=sandboxed, wrapper=wrapper).wait()

    assert (report.finished, report.text, report.trouble) == (True, "Approved.", None)
    assert git(workspace, "status", "--short") == [" M README.md"]
    seen = json.dumps(model.requests[-1])
    assert hashlib.sha256(b"A changed project.\n").hexdigest() in seen
    assert "+A changed project." in seen


@every_preset
def test_the_model_and_the_effort_reach_the_server(preset, start, model, environment):
    for name in (".claude/settings.json", ".codex/config.toml", ".config/opencode/opencode.json"):
        path = Path(environment["HOME"], name)
        text = path.read_text().replace('"model": "scripted', '"model": "not-scripted', 1)
        path.write_text(text.replace('model = "scripted', 'model = "not-scripted', 1))
    model.play(Say("Done."))

    start(model=MODELS[preset], effort="low").wait()

    [request] = model.requests
    assert request["model"] == "scripted"
    assert request["reasoning" if preset == "codex" else "output_config"]["effort"] == "low"


@every_preset
@pytest.mark.parametrize(
    ("name", "refusal", "trouble"),
    [
        ("429", TOO_MANY, "rate_limit"),
        ("401", Refuse(401, "authentication_error", "That key is unknown."), "login"),
        ("400", Refuse(400, "invalid_request_error", "That request is malformed."), "error"),
        ("credit", Refuse(400, "invalid_request_error", "Your credit balance is too low."), "rate_limit"),
    ],
    ids=["429", "401", "400", "credit"],
)
def test_a_refusal_ends_the_agent_with_its_trouble(start, model, name, refusal, trouble):
    model.play(refusal)

    agent = start(keep=name)
    report = agent.wait()

    assert (report.finished, report.trouble, report.text) == (True, trouble, "")
    assert agent.process.returncode != 0
    assert len(model.requests) <= 7


@every_preset
def test_a_rate_limit_that_passes_is_no_trouble(start, model):
    model.play(TOO_MANY, Say("Done."))

    agent = start(keep="recovered")
    report = agent.wait()

    assert (agent.text_when_finished, report.trouble, len(model.requests)) == ("Done.", None, 2)


@only("codex", "opencode")
def test_an_agent_that_sleeps_on_a_rate_limit_says_so(start, model):
    model.play(Refuse(429, TOO_MANY.kind, TOO_MANY.message, {"retry-after": "3600"}))

    agent = start()
    agent.wait_until(lambda: agent.report.trouble)

    assert (agent.report.trouble, agent.report.finished) == ("rate_limit", False)


@every_preset
def test_a_subscription_that_is_used_up_ends_the_agent(preset, start, model, environment):
    wait = 3 * 24 * 3600
    ends = int(time.time()) + wait
    headers = {
        "retry-after": str(wait),
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": str(ends),
        "anthropic-ratelimit-unified-representative-claim": "seven_day",
    }
    model.play(Refuse(429, "usage_limit_reached", "The usage limit has been reached", headers, {"resets_at": ends}))
    Path(environment["HOME"], LOGINS["claude-code"]).unlink()
    environment["CLAUDE_CODE_OAUTH_TOKEN"] = KEY

    agent = start(keep="used-up")
    agent.wait_until(lambda: agent.report.finished)

    assert agent.report.trouble == "rate_limit"
    assert agent.report.retry_after == (None if preset == "opencode" else pytest.approx(wait, abs=PATIENCE))


@only("claude-code", "opencode")  # Codex sends its request with no key, and gets the 401.
def test_an_agent_that_is_not_logged_in_says_so(preset, start, environment):
    Path(environment["HOME"], LOGINS[preset]).unlink()

    report = start(keep="logged-out").wait()

    assert (report.finished, report.trouble) == (True, "login")


@every_preset
def test_an_interrupt_ends_an_agent_that_waits_for_the_model(preset, start, model):
    model.play(Shell("true", saying="Starting."), Hang())
    agent = start(keep="interrupted")
    assert model.hanging.wait(PATIENCE)
    used = {"tool_calls": 1} | ({} if preset == "codex" else tokens(1) | {"requests": 1})
    agent.wait_until(lambda: agent.report.usage == used)

    agent.interrupt()
    report = agent.wait()

    assert (report.finished, report.trouble, report.text) == (preset == "claude-code", None, "Starting.")
    assert report.usage == used


@only("claude-code")
def test_an_interrupt_ends_a_command_in_flight(start, model, workspace):
    subprocess.run(["mkfifo", workspace / "pipe"], check=True)
    model.play(Shell("cat pipe"), Say("Done."))
    agent = start()

    with (workspace / "pipe").open("w"):  # This opens once the command has.
        agent.interrupt()
        report = agent.wait()

    assert (report.finished, report.trouble, len(model.requests)) == (True, None, 1)


@only("claude-code", "opencode")
def test_a_subagent_does_not_end_the_report(preset, start, model):
    tool, kind = ("Agent", "general-purpose") if preset == "claude-code" else ("task", "general")
    delegate = Call(tool, {"description": "Look", "prompt": "Look around.", "subagent_type": kind})
    model.play(delegate, Shell("true"), Say("Nothing here."), Say("Done."))

    agent = start()
    report = agent.wait()

    assert (agent.text_when_finished, len(model.requests)) == ("Done.", 4)
    assert tokens(4 if preset == "claude-code" else 2).items() <= report.usage.items()  # OpenCode leaves theirs out.


@only("opencode")
def test_a_summary_of_a_long_conversation_does_not_end_the_report(start, model):
    too_long = Refuse(400, "invalid_request_error", "prompt is too long: 300000 tokens > 200000 maximum")
    model.play(Shell("true"), too_long, Say("Done."))

    agent = start(keep="compacted")
    report = agent.wait()

    assert (agent.text_when_finished, report.trouble) == ("Done.", None)
    assert agent.process.returncode == 1  # It remembers the error that it got past.


@only("claude-code")
def test_a_flag_that_root_may_not_use_is_reported(start):
    assert start(keep="unattended", args=["--dangerously-skip-permissions"]).wait().trouble == "unattended"


@only("codex")
def test_a_folder_that_is_not_trusted_is_reported(start, workspace):
    shutil.rmtree(workspace / ".git")

    assert start(keep="unattended").wait().trouble == "unattended"
