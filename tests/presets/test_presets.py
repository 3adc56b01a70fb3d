"""The presets, on output that `ops/real_agents/check --record` took from the real CLIs."""

import json
import re
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from turnkeeper.model import Usage
from turnkeeper_workers.coding.command.collecting import usage_of
from turnkeeper_workers.coding.command.order import Assignment, CommandOrder
from turnkeeper_workers.coding.command.presets import PRESETS
from turnkeeper_workers.coding.command.presets.protocol import Report, Task
from turnkeeper_workers.steps.usage import price

RECORDED = Path(__file__).parent / "recorded"
THREE_REQUESTS = {"input_tokens": 450, "output_tokens": 60, "cache_read_tokens": 120, "cache_write_tokens": 30}

every_preset = pytest.mark.parametrize("preset", PRESETS)


def recorded(preset, name):
    return (RECORDED / f"{preset}.{name}.txt").read_text().splitlines()


def replay(preset, lines):
    reader = PRESETS[preset]()
    shown = [reader.read(line[4:], stderr=line.startswith("err ")) for line in lines]
    return reader.report, "\n".join(filter(None, shown))


def up_to(lines, words):
    return lines[: next(index for index, line in enumerate(lines) if words in line)]


def damaged(value):
    """The value with each of its parts in turn of a wrong type."""
    yield from (None, "?", float("nan"), [[]], {"type": {}})
    if isinstance(value, dict):
        yield from (value | {name: wrong} for name, part in value.items() for wrong in damaged(part))
    elif isinstance(value, list) and value:
        yield from ([wrong] for wrong in damaged(value[0]))


@every_preset
def test_a_success_gives_the_answer_and_the_usage(preset):
    report, _ = replay(preset, recorded(preset, "work"))

    assert (report.finished, report.text, report.trouble) == (True, "Done.", None)
    assert report.usage == THREE_REQUESTS | {"tool_calls": 2} | ({} if preset == "codex" else {"requests": 3})
    assert report.usage.keys() <= Usage.model_fields.keys()
    assert report.model == {"claude-code": "scripted", "codex": None, "opencode": "scripted/scripted"}[preset]
    assert re.fullmatch(r"[\w-]{20,}", report.session)


@every_preset
def test_the_log_tells_what_the_agent_did(preset):
    _, log = replay(preset, recorded(preset, "work"))

    assert re.search(r"> \w+ \S*greeting.txt\n.*test's name.\n> .*git commit.*\n  429 rate limit\nDone.$", log, re.S)
    assert len(log) < 600


@every_preset
def test_nothing_is_finished_or_in_trouble_on_the_way_to_a_success(preset):
    lines = recorded(preset, "work")
    assert "429 rate limit" in str(lines)
    assert "401 Unauthorized" in str(lines)

    reports = [replay(preset, lines[:count])[0] for count in range(len(lines))]

    assert {(report.finished, report.trouble) for report in reports} == {(False, None)}


@every_preset
@pytest.mark.parametrize(
    ("name", "trouble", "words"),
    [
        ("429", "rate_limit", "limit"),
        ("credit", "rate_limit", "balance is too low"),
        ("used-up", "rate_limit", "limit"),
        ("401", "login", "That key is unknown."),
        ("400", "error", "That request is malformed."),
    ],
)
def test_a_refusal_is_named(preset, name, trouble, words):
    report, log = replay(preset, recorded(preset, name))

    assert (report.finished, report.trouble, report.text) == (True, trouble, "")
    assert words in report.message
    assert words in log


@pytest.mark.parametrize(
    ("preset", "name", "trouble"),
    [
        ("claude-code", "logged-out", "login"),
        ("opencode", "logged-out", "login"),
        ("claude-code", "unattended", "unattended"),
        ("codex", "unattended", "unattended"),
    ],
)
def test_an_agent_that_cannot_start_says_why(preset, name, trouble):
    report, log = replay(preset, recorded(preset, name))

    assert report.trouble == trouble
    assert report.message in log


@every_preset
def test_a_rate_limit_is_trouble_only_until_it_passes(preset):
    lines = recorded(preset, "recovered")

    reports = [replay(preset, lines[: count + 1])[0] for count in range(len(lines))]

    assert ("rate_limit", False) in {(report.trouble, report.finished) for report in reports}
    assert (reports[-1].finished, reports[-1].trouble, reports[-1].message) == (True, None, "")


@every_preset
def test_an_interrupt_is_no_trouble_and_keeps_the_text(preset):
    report, _ = replay(preset, recorded(preset, "interrupted"))

    assert (report.finished, report.trouble, report.text) == (preset == "claude-code", None, "Starting.")


def test_claude_code_has_its_usage_before_its_result():
    report, _ = replay("claude-code", up_to(recorded("claude-code", "work"), '"type":"result"'))

    assert report.usage == THREE_REQUESTS | {"requests": 3, "tool_calls": 2}


@pytest.mark.parametrize(
    ("preset", "unpriced", "priced", "usd"),
    [("claude-code", ',"costBasis":"unknown"', "", 0.002574), ("opencode", '"cost":0', '"cost":0.25', 0.75)],
)
def test_a_model_with_a_price_has_a_cost(preset, unpriced, priced, usd):
    report, _ = replay(preset, [line.replace(unpriced, priced) for line in recorded(preset, "work")])

    assert report.usage["usd"] == pytest.approx(usd)


def test_claude_code_says_when_its_limit_ends():
    ends = f'"resetsAt":{int(time.time()) + 3600}'
    lines = [re.sub(r'"resetsAt":\d+', ends, line) for line in recorded("claude-code", "used-up")]

    assert replay("claude-code", lines)[0].retry_after == pytest.approx(3600, abs=60)


def test_codex_says_when_its_limit_ends():
    ends = datetime.now() + timedelta(days=2)
    words = f"try again at {ends:%b} {ends.day}th, {ends:%Y %I:%M %p}"
    lines = [re.sub(r"[Tt]ry again at [^.]+", words, line) for line in recorded("codex", "used-up")]

    assert replay("codex", lines)[0].retry_after == pytest.approx(ends.timestamp() - time.time(), abs=120)


def test_opencode_says_when_its_limit_ends():
    assert replay("opencode", recorded("opencode", "429"))[0].retry_after == 1


def test_opencode_is_not_finished_by_a_summary_of_its_conversation():
    lines = recorded("opencode", "compacted")

    assert not replay("opencode", up_to(lines, '"Done."'))[0].finished
    report, _ = replay("opencode", lines)
    assert (report.finished, report.text, report.trouble) == (True, "Done.", None)


@pytest.mark.parametrize("name", ["work", "recovered", "401", "429"])
@pytest.mark.parametrize("stdout_first", [False, True])
def test_either_of_opencodes_pipes_may_be_read_first(name, stdout_first):
    lines = recorded("opencode", name)

    reordered = sorted(lines, key=lambda line: line[:3], reverse=stdout_first)

    assert replay("opencode", reordered)[0] == replay("opencode", lines)[0]


@every_preset
@pytest.mark.parametrize("stderr", [False, True])
def test_a_line_that_is_no_record_is_shown_as_it_is(preset, stderr):
    reader = PRESETS[preset]()

    for line in [
        "Error: 429 rate limit",
        "[1]",
        "null",
        '{"type": 3}',
        '{"type": "result", "su',
        "[" * 5000,
        "9" * 5000,
    ]:
        assert reader.read(line, stderr=stderr) == line
    assert reader.read("", stderr=stderr) is None
    assert reader.report == Report()


@every_preset
def test_a_truncated_record_finishes_nothing(preset):
    report, _ = replay(preset, [line[:-2] if line.startswith("out") else line for line in recorded(preset, "work")])

    assert (report.finished, report.text, report.usage) == (False, "", {})


@every_preset
def test_a_record_of_the_wrong_shape_leaves_a_report_that_can_be_stored(preset):
    lines = recorded(preset, "work") + recorded(preset, "401")
    reader = PRESETS[preset]()

    for record in (json.loads(line[4:]) for line in lines if line.startswith("out")):
        for wrong in damaged(record):
            assert isinstance(reader.read(json.dumps(wrong), stderr=False), str | None)

    assert Usage.model_validate(reader.report.usage).input_tokens > 0
    assert isinstance(reader.report.text, str)
    assert isinstance(reader.report.message, str)


@every_preset
def test_half_of_a_surrogate_pair_is_replaced(preset):
    report, _ = replay(preset, [line.replace("Done.", r"Done\ud83d") for line in recorded(preset, "work")])

    assert report.text == "Done?"


@every_preset
def test_the_prompt_stays_out_of_the_command_line(preset):
    invocation = PRESETS[preset].invoke(Task("A secret plan", program=["npx", "agent"], args=["--extra", "flag"]))

    assert invocation.argv[:2] == ["npx", "agent"]
    assert "--extra flag" in " ".join(invocation.argv)
    assert "secret" not in str(invocation.argv)
    assert "A secret plan" in invocation.stdin


@pytest.mark.parametrize(
    ("preset", "login", "variable", "copy"),
    [
        ("claude-code", ".claude/.credentials.json", "CLAUDE_CONFIG_DIR", ".credentials.json"),
        ("claude-code", ".claude.json", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", ".codex/auth.json", "CODEX_HOME", "auth.json"),
        ("opencode", ".local/share/opencode/auth.json", "XDG_DATA_HOME", "opencode/auth.json"),
        ("opencode", ".config/opencode/agents/mine.md", "XDG_CONFIG_HOME", "opencode/agents/mine.md"),
        ("opencode", ".config/git/config", "XDG_CONFIG_HOME", "git/config"),
    ],
)
def test_moved_state_has_the_users_files(preset, login, variable, copy, tmp_path):
    home, first, second = tmp_path / "home", tmp_path / "first", tmp_path / "second"
    for folder in ((home / login).parent, first, second):
        folder.mkdir(parents=True)
    (home / login).write_text('"mine"')

    from_home = PRESETS[preset].move_state(first, {"HOME": str(home)})
    from_variables = PRESETS[preset].move_state(second, {"HOME": str(tmp_path / "nowhere"), **from_home})

    assert Path(from_home[variable], copy).read_text() == '"mine"'
    assert Path(from_variables[variable], copy).read_text() == '"mine"'
    assert all(Path(path).is_relative_to(second) for path in from_variables.values())


@pytest.mark.parametrize(
    ("preset", "login", "content"),
    [
        ("claude-code", ".claude/.credentials.json", {"claudeAiOauth": {"accessToken": "now", "refreshToken": "once"}}),
        ("codex", ".codex/auth.json", {"tokens": {"access_token": "now", "refresh_token": "once"}}),
        ("opencode", ".local/share/opencode/auth.json", {"openai": {"access": "now", "refresh": "once"}}),
    ],
)
def test_a_sandbox_cannot_use_up_the_users_refresh_token(preset, login, content, tmp_path):
    (original := tmp_path / "home" / login).parent.mkdir(parents=True)
    original.write_text(json.dumps(content))
    (tmp_path / "state").mkdir()

    PRESETS[preset].move_state(tmp_path / "state", {"HOME": str(tmp_path / "home")})

    [copy] = (tmp_path / "state").rglob(original.name)
    assert copy.read_text() == original.read_text().replace("once", "") != original.read_text()


def test_the_total_of_many_requests_is_not_priced_as_one_with_a_long_context():
    one = {"input_tokens": 50_003, "cache_read_tokens": 45_001, "output_tokens": 1007}
    report = {"usage": {name: 20 * amount for name, amount in one.items()}, "model": None}
    order = CommandOrder(folder=".", agent=Assignment(name="codex", prompt="", model="gpt-5.4"))
    assert usage_of(order, {"report": report})["usd"] == pytest.approx(20 * price(one, "gpt-5.4"))
