"""The soak itself, with one fault of each kind."""

import threading

from bench.soak.checker import violations
from bench.soak.faults import FAULTS
from bench.soak.figures import figures
from bench.soak.soaking import soak

TURNS = 100


def test_one_fault_of_each_kind_breaks_no_guarantee(tmp_path):
    # Not the folder that PROBE names already, since the soak takes each process with its PROBE for a worker's.
    (folder := tmp_path / "soak").mkdir()

    evidence = soak(folder, seed=1, turns=TURNS, faults=len(FAULTS), mutant=None, enough=threading.Event())

    assert violations(evidence) == []
    done = figures(evidence, [])
    assert done["faults by kind"] == {fault.__name__: 1 for fault in FAULTS}
    assert done["turns"] >= TURNS
    assert all(done[each] for each in ("child agents", "unsafe calls", "answers", "landings"))
