"""A worker goes away between a real model's two answers, and neither is paid for twice."""

from real_model.answers import Capital
from real_model.llama import Llama
from support.fleet import Fleet
from support.probe import Probe
from support.waiting import event_types
from turnkeeper import Run

SOURCE = "real_model.geographer"


def test_after_sigterm_the_next_worker_asks_only_the_second_question(fleet: Fleet, llama: Llama, probe: Probe) -> None:
    first = fleet.start_worker(source=SOURCE)
    run = start_and_hold_at_the_first_answer(fleet, llama, probe)

    first.terminate()
    probe.open("validator")
    assert first.exit_code() == 0
    assert llama.requests == 1
    second = fleet.start_worker(source=SOURCE)

    assert_completes_with_two_requests(run, llama)
    assert validations(probe) == [("first answer", first.pid), ("second answer", second.pid)]
    assert "run.recovered" not in event_types(run)


def test_after_kill_9_the_next_worker_validates_the_stored_answer(fleet: Fleet, llama: Llama, probe: Probe) -> None:
    first = fleet.start_worker(source=SOURCE)
    run = start_and_hold_at_the_first_answer(fleet, llama, probe)

    first.kill()
    probe.open("validator")
    second = fleet.start_worker(source=SOURCE)

    assert_completes_with_two_requests(run, llama)
    assert validations(probe) == [
        ("first answer", first.pid),
        ("first answer", second.pid),
        ("second answer", second.pid),
    ]
    assert "run.recovered" in event_types(run)


def start_and_hold_at_the_first_answer(fleet: Fleet, llama: Llama, probe: Probe) -> Run:
    run = fleet.client.start("geographer", "What is the capital of France?")
    probe.wait_until(started={"first answer"})
    assert event_types(run).count("model.responded") == llama.requests == 1
    return run


def assert_completes_with_two_requests(run: Run, llama: Llama) -> None:
    answer = run.result(timeout=120, output_type=Capital)
    run.refresh()
    print(f"{answer!r} took {llama.requests} requests and {llama.output_tokens} output tokens")

    assert isinstance(answer, Capital)
    assert llama.requests == run.usage.requests == run.turns == 2
    assert llama.output_tokens == run.usage.output_tokens


def validations(probe: Probe) -> list[tuple[str, int]]:
    return [(note["label"], note["pid"]) for note in probe.notes("start")]
