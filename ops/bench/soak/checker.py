"""Finds broken guarantees in the evidence. It imports nothing of the product."""

from typing import NamedTuple

from .checks import calls, conversations, fleet, runs

CHECKS = {
    "run lost": runs.lost,
    "run stuck": runs.stuck,
    "standstill without a reason": runs.unexplained_standstills,
    "turn committed twice": runs.double_commits,
    "wrong result": calls.wrong_results,
    "stored call repeated": calls.repeats,
    "unstable key": calls.unstable_keys,
    "unsafe tool started twice": calls.unsafe_repeats,
    "not approved": calls.unapproved,
    "not as approved": calls.not_as_approved,
    "message not heard once": conversations.misheard,
    "wrong stream": conversations.wrong_streams,
    "wrong merge": fleet.wrong_merges,
    "not encrypted": fleet.readable_words,
    "orphan process": fleet.orphans,
    "worker exited": fleet.worker_exits,
    "worker stayed cut off": fleet.workers_cut_off,
    "memory grew": fleet.memory_growth,
}


class Violation(NamedTuple):
    kind: str
    what: str


def violations(evidence):
    return [Violation(kind, what) for kind, check in CHECKS.items() for what in check(evidence)]
