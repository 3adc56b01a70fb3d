"""An 11-turn audit whose worker is replaced three times: as each framework's agent, and as a hand-written loop."""

import itertools
import random
from functools import partial
from types import SimpleNamespace

import pytest

from support import frameworks, managed, scripted_server
from support.fleet import LEASE
from support.provider import serving
from support.scripted import call, script
from support.waiting import event_types, results, until
from turnkeeper import Settings
from turnkeeper.encryption import new_key

CALLS_A_TURN = [1, 3, 1, 3, 1, 2, 1, 1, 2, 1]
STOP_AT = [4, 8, 11]
TURN_OF = {4: 2, 8: 4, 11: 6}


def audit():
    """Calls last 300 to 1,500 ms. Those of a turn that is stopped also wait for the signal, so none can outrun it."""
    numbers, seeded = itertools.count(1), random.Random(11)
    turns = []
    for turn, size in enumerate(CALLS_A_TURN, 1):
        gate = f"turn-{turn}" if turn in TURN_OF.values() else None
        tools = itertools.cycle(["work", "work_in_thread"])
        turns.append(
            [call(str(next(numbers)), next(tools), seconds=seeded.uniform(0.3, 1.5), gate=gate) for _ in range(size)]
        )
    return script(*turns)


@pytest.fixture(params=["plain", "managed"])
def fleet(request, fleet_with, closing, tmp_path):
    """A managed one is encrypted, behind PgBouncer in transaction mode, with TLS to both servers."""
    if request.param == "plain":
        yield fleet_with(request.getfixturevalue("fleet_settings"))
        return
    certificate = closing(managed.Certificate())
    pooler, redis = (
        closing(managed.PgBouncer(closing(certificate.postgres()), certificate)),
        certificate.redis(tmp_path),
    )
    redis_url = f"{closing(redis).tls_url}?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={certificate.path}"
    servers = Settings(database_url=pooler.url(), redis_url=redis_url, lease_seconds=LEASE, home=tmp_path / "home")
    yield fleet_with(servers, encryption_keys=new_key())
    dumps = managed.dump_of(servers), managed.dump_of_redis(redis)
    assert "run.completed" in dumps[0] and "turnkeeper:since" in dumps[1]
    assert not [marker for marker in ("work_in_thread", "turn-2", "16 ok") if marker in "".join(dumps)]


@pytest.fixture(params=[*frameworks.NAMES, "loop"])
def auditor(request, fleet):
    """The run, what starts a worker for it, and what finds the answer in its output."""
    with serving(scripted_server.respond) as url:
        if request.param == "loop":
            run = fleet.client.start("loop", input=[{"role": "user", "content": audit()}])
            source, answer = "support.loop:loop", str
        else:
            run = fleet.client.start("agent", audit())
            source, answer = "support.framework_agent", frameworks.load(request.param).answer
        worker = partial(fleet.start_worker, source=source, OPENAI_BASE_URL=url, FRAMEWORK=request.param)
        yield SimpleNamespace(worker=worker, run=run, answer=answer)


def assert_whole(auditor, probe):
    run, told = auditor.run, [f"{number} ok" for number in range(1, 17)]
    assert auditor.answer(run.result(timeout=60)) == "done"
    assert probe.requests == {str(number): 1 for number in range(1, 12)}
    assert (run.usage.requests, run.usage.input_tokens, probe.notes("request")[-1]["results"]) == (11, 110, told)
    assert (run.usage.tool_calls, results(run)) == ((16, told) if run.kind == "agent" else (0, []))


def wait_for_call(probe, number):
    until(lambda: len(probe.starts) >= number, f"call {number}")


def test_sigterm_suspends_and_nothing_repeats(auditor, probe):
    worker, run = auditor.worker(), auditor.run
    for stops, number in enumerate(STOP_AT, 1):
        wait_for_call(probe, number)
        worker.terminate()
        probe.open(f"turn-{TURN_OF[number]}")

        assert worker.exit_code() == 0
        assert probe.count("finish") == probe.starts
        assert run.refresh().status == "queued"
        assert event_types(run).count("run.suspended") == stops
        assert (run.usage.requests, run.usage.input_tokens) == (TURN_OF[number], 10 * TURN_OF[number])
        assert len(results(run)) == len(probe.starts) * (run.kind == "agent")
        worker = auditor.worker()

    assert_whole(auditor, probe)
    assert probe.starts == {str(number): 1 for number in range(1, 17)}


def test_kill_9_repeats_only_the_calls_in_flight(auditor, probe):
    worker, run = auditor.worker(), auditor.run
    in_flight = set()
    for number in STOP_AT:
        wait_for_call(probe, number)
        worker.kill()
        in_flight |= set(probe.starts) - set(probe.count("finish"))
        probe.open(f"turn-{TURN_OF[number]}")
        worker = auditor.worker()

    assert_whole(auditor, probe)
    assert in_flight == {"2", "3", "4", "6", "7", "8", "10", "11"}
    assert probe.starts == {str(number): 1 + (str(number) in in_flight) for number in range(1, 17)}
    assert event_types(run).count("run.recovered") == 3
    assert len({(note["label"], note["key"]) for note in probe.notes("start")}) == 16
    assert len({note["key"] for note in probe.notes("start")}) == 16
