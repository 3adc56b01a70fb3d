"""The soak itself, in small."""

import threading

import pytest

from bench.soak import troubles
from bench.soak.checker import violations
from bench.soak.figures import figures
from bench.soak.options import AGENTS, Options
from bench.soak.soaking import soak
from bench.soak.storm import FAULTS

EVERY_FAULT = [fault.__name__ for fault in FAULTS]
QUICK = [fault.__name__ for fault in FAULTS if fault.__module__ != troubles.__name__]


@pytest.fixture
def soaked(tmp_path):
    # Not the folder that PROBE names already, since the soak takes each process with its PROBE for a worker's.
    (folder := tmp_path / "soak").mkdir()
    return lambda **options: soak(folder, Options(**options), threading.Event())


def test_one_fault_of_each_quick_kind_breaks_no_guarantee(soaked):
    # The other two frameworks would cost each new worker seconds to import.
    evidence = soaked(seed=1, turns=75, faults=len(QUICK), only=QUICK, agents=["pydantic_ai", "workflow"])

    assert violations(evidence) == []
    done = figures(evidence, [])
    assert done["faults by kind"] == dict.fromkeys(QUICK, 1)
    assert done["turns"] >= 75
    work = ("children", "unsafe calls", "answers", "threads", "followed live", "landings", "standstills examined")
    assert [each for each in (*work, "messages to runs") if not done[each]] == []
    assert done["jobs"]["ticket"] == 2


@pytest.mark.timeout(900)
def test_every_kind_of_run_outlasts_an_upgrade_and_every_fault(soaked):
    evidence = soaked(seed=1, turns=500, faults=len(EVERY_FAULT), upgrade_from="68c3f66")

    assert violations(evidence) == []
    done = figures(evidence, [])
    assert done["faults by kind"] == dict.fromkeys(EVERY_FAULT, 1)
    assert done["runs by agent"].keys() == {*AGENTS}
    assert done["upgrade"][0]["live"]


@pytest.mark.timeout(900)
def test_workers_that_lack_safeguards_are_caught(soaked):
    caught_by = {
        "edits": "not as approved",
        "conversation": "message not heard once",
        "reasons": "standstill without a reason",
        "tickets": "stored call repeated",
        "encryption": "not encrypted",
    }

    evidence = soaked(seed=1, turns=200, faults=1, only=["cut_redis"], agents=["pydantic_ai"], without=[*caught_by])

    assert {each.kind for each in violations(evidence)} >= {*caught_by.values()}
