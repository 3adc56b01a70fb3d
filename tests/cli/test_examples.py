"""The examples, run as their first lines say."""

import os
import pty
import subprocess
import sys

import pytest

from support.processes import ROOT
from support.waiting import until

EXAMPLES = ROOT / "examples"


def python(fleet, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], env=fleet.environment, cwd=fleet.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("example", "typing", "output"),
    [
        ("refunds.py", [("Approve?", "y\n")], "Refunded 1999 cents"),
        ("refunds.py", [("Approve?", "n\n"), ("Reason:", "Too late\n")], "Noted: Too late"),
        ("refunds.py", [("Approve?", "e\n"), ("as JSON:", '{"order": 42, "cents": 5}\n')], "Refunded 5 cents"),
        (
            "refunds.py",
            [("Approve?", "e\n"), ("as JSON:", "null\n"), ("must be a JSON object", "n\n"), ("Reason:", "Typo\n")],
            "Noted: Typo",
        ),
        ("reminders.py", [("Is the invoice paid?", "On Friday\n")], "Noted: On Friday"),
        (
            "research.py:researcher --chat --stream",
            [("Noted: Go\n>", "More\n"), ("Noted: More\n>", "\x04")],
            "Noted: More",
        ),
    ],
)
def test_run_asks_at_a_terminal(embedded, example, typing, output):
    keyboard, terminal = pty.openpty()
    source, *flags = example.split()
    process = embedded.spawn("turnkeeper", "run", EXAMPLES / source, "Go", *flags, stdin=terminal)
    for prompt, typed in typing:
        until(lambda prompt=prompt: prompt in process.logs())
        os.write(keyboard, typed.encode())

    assert process.wait() == 0 and output in process.logs().splitlines()[-1]


def test_without_a_terminal_run_exits_3_and_other_commands_take_over(embedded):
    source = EXAMPLES / "refunds.py"
    waiting = embedded.command("run", source, "Refund order 42", "--label", "team=shop", "--budget", "turns=2")
    [run] = embedded.json("ls", "--label", "team=shop", "--status", "waiting")
    assert waiting.returncode == 3 and f"turnkeeper approve {run['id']}" in waiting.stderr
    assert '"cents": 1999' in embedded.command("show", run["id"]).stdout

    embedded.command("approve", run["id"], "--by", "ada")
    assert "budget for turns is spent" in embedded.command("run", source, "--resume", run["id"]).stderr
    embedded.command("resume", run["id"], "--budget", "turns=none")
    assert embedded.command("run", source, "--resume", run["id"]).stdout == "Noted: Refunded 1999 cents on order 42\n"

    fork, follow_up = embedded.json("fork", run["id"], "--turn", 1), embedded.json("follow-up", run["id"], "Thanks")
    assert (fork["turns"], embedded.json("send", fork["id"], "Hurry")["status"]) == (1, "queued")
    assert embedded.command("cancel", "--name", "refunds").returncode == 2
    assert embedded.json("cancel", fork["id"])["cancelled"] == [fork["id"]]
    assert embedded.json("cancel", "--all", "--name", "refunds") == [follow_up["id"]]
    assert len(embedded.json("retry", "--all", "--status", "cancelled", "--since", "1h")) == 2


def test_run_works_on_the_children_of_its_run(embedded):
    done = embedded.command("run", f"{EXAMPLES}/research.py:lead", "Compare the brokers")

    assert done.stdout == "Noted: ['Noted: Redis', 'Noted: Valkey', 'Noted: RabbitMQ']\n"


def test_the_agent_loop_example(embedded):
    (embedded.folder / "notes.txt").write_text("One two three")
    done = embedded.command("run", EXAMPLES / "agent_loop.py", "Count notes.txt and gone.txt")

    assert done.stdout.startswith("Words (scripted model, real tool). notes.txt: 3, gone.txt: [Errno 2]")
    assert "step tool 1: returned" in done.stderr
    [run] = embedded.json("ls")
    assert (run["kind"], run["turns"], run["usage"]["requests"]) == ("workflow", 2, 2)


def test_the_openai_agents_example(embedded):
    (embedded.folder / "notes.txt").write_text("One two three")
    done = embedded.command("run", EXAMPLES / "word_counter.py", "Count notes.txt")

    assert done.stdout == "Words (scripted model, real tool). notes.txt: 3\n"


def test_the_langgraph_example(embedded):
    source = EXAMPLES / "newsletter.py"
    assert embedded.command("run", source, "--input", '{"topics": ["Redis", "Valkey"]}').returncode == 3
    [run] = embedded.client.list()
    run.supply(True)

    assert embedded.command("run", source, "--resume", run.id).returncode == 0
    assert (run.refresh().kind, run.output["published"], len(run.output["sections"])) == ("agent", True, 2)


def test_the_pipeline_example(embedded):
    keyboard, terminal = pty.openpty()
    source, text = f"{EXAMPLES}/pipeline.py:publish", "Noted: Noted: Noted: Durable agents"
    process = embedded.spawn("turnkeeper", "run", source, "--input", '{"topic": "Durable agents"}', stdin=terminal)
    until(lambda: "Approve? [y]es, [n]o:" in process.logs())
    assert "Publish this?" in process.logs() and text in process.logs()
    os.write(keyboard, b"y\n")

    assert process.wait() == 0 and process.logs().endswith("Published in blog.txt\n")
    assert (embedded.folder / "blog.txt").read_text() == f"{text}\n"
    wrong = embedded.command("run", source, "--input", '{"title": "Durable agents"}')
    assert wrong.returncode == 1 and "not a valid Brief: topic: Field required" in wrong.stderr


def test_the_client_examples(embedded):
    embedded.start_worker(source=EXAMPLES / "research.py")

    assert python(embedded, EXAMPLES / "follow_live.py") == "Noted: Durable agents\n"
    assert python(embedded, EXAMPLES / "stay_in_budget.py").endswith("completed after 5 requests\n")
    assert "Noted: One quick question\nCancelled" in python(embedded, EXAMPLES / "share_the_fleet.py")
    assert python(embedded, EXAMPLES / "time_travel.py").endswith(
        "Noted: Only say which is fastest\nNoted: Thank you\n"
    )


def test_the_hook_example(embedded):
    worker = embedded.start_worker("--beat", source=EXAMPLES / "reminders.py")
    run = embedded.client.start("reminders", "Chase the invoice")

    worker.assert_log_exists(f"Run {run.id} needs an answer")


def test_the_crash_test_example(embedded):
    tests = embedded.spawn("pytest", "-c", os.devnull, "-p", "no:cacheprovider", EXAMPLES / "test_refunds.py")

    assert tests.wait() == 0 and "1 passed" in tests.logs()
