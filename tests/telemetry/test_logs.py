import json

import pytest

from support.scripted import call, script

KEY = "not-a-real-key-1234"


def entries(worker):
    return [json.loads(line) for line in worker.logs().splitlines() if line.startswith("{")]


@pytest.mark.parametrize(
    ("arguments", "environment"),
    [(["--log-format", "json"], {}), (["--pool", "prefork", "--concurrency", "2"], {"TURNKEEPER_LOG_FORMAT": "json"})],
)
def test_json_logs_carry_the_run_of_whatever_a_tool_says(fleet, probe, arguments, environment):
    worker = fleet.start_worker(
        *arguments, "--log-level", "info", source="support.talkative", SHOP_API_KEY=KEY, **environment
    )
    runs = {
        label: fleet.client.start(
            "scripted",
            script([call(label, gate="go")], [call(label, "say"), call(label, "say_in_thread")], name="confidential"),
        )
        for label in "ab"
    }
    probe.wait_until(started="ab")
    probe.open("go")
    for run in runs.values():
        run.result(timeout=60)

    said = {entry["message"]: entry for entry in entries(worker)}
    for label, run in runs.items():
        assert said[f"{label} from the loop"]["run_id"] == said[f"{label} printed"]["run_id"] == run.id
        failure = said[f"{label} from a thread, with [redacted]"]
        assert (failure["run_id"], failure["level"], failure["logger"]) == (run.id, "error", "shop")
        assert failure["exception"].endswith("OSError: refused [redacted]")
    assert len(entries(worker)) == len(worker.logs().splitlines())
    assert not any(text in worker.logs() for text in (KEY, "confidential", "not-a-real-password"))
    assert not any("run_id" in entry for entry in said.values() if entry["message"].endswith(" received"))


def test_a_wrong_log_format_is_refused(embedded):
    refused = embedded.command("worker", "support.scripted", TURNKEEPER_LOG_FORMAT="xml")

    assert refused.returncode == 2 and "TURNKEEPER_LOG_FORMAT: Input should be 'text' or 'json'" in refused.stderr
