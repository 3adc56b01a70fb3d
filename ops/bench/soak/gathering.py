"""Reads the evidence from the logs, from git, from the process table and, in plain SQL, from the database."""

import contextlib
import itertools
import json
from collections import Counter

from support.managed import dump_of, dump_of_redis
from support.waiting import until

from .evidence import Evidence
from .words import TOKEN, answer_in

_RUNS = """
SELECT json_build_object('id', id, 'kind', kind, 'name', name, 'status', status, 'turns', turns, 'parent', parent_id,
    'label', labels::json ->> 'soak'), output, error, reason
FROM turnkeeper_runs
"""
_EVENTS = """
SELECT json_build_object('run', run_id, 'seq', seq, 'type', type, 'at', extract(epoch FROM at)), data
FROM turnkeeper_events ORDER BY run_id, seq
"""


def gather(rig):
    # A worker that has just thawed may still write, so the evidence is complete only once all have exited.
    rig.stop_workers()
    with contextlib.suppress(AssertionError):
        until(lambda: not rig.descendants(), timeout=10, pause=0.2)
    return Evidence(
        notes=[json.loads(line) for line in _lines(rig.folder / "probe.log")],
        launches=_lines(rig.folder / "launches.log"),
        runs=[_run(rig, *row) for row in until(lambda: rig.finds(_RUNS), "the runs")],
        events=[it | {"data": rig.read(data, "event", it["run"], it["seq"])} for it, data in rig.query(_EVENTS)],
        landings=[changed for repo in rig.repos for changed in _landings(repo)],
        files={name: repo.read(name).splitlines() for repo in rig.repos for name in repo.files() - {"README"}},
        processes=[f"{each.pid} {' '.join(each.info['cmdline'] or [])}" for each in rig.descendants()],
        readable=_readable(rig),
    )


def _lines(path):
    return path.read_text().splitlines() if path.exists() else []


def _run(rig, run, output, error, reason):
    why = rig.read(error, "error", run["id"]) or rig.read(reason, "reason", run["id"])
    return run | {"output": answer_in(rig.read(output, "output", run["id"])), "why": why}


def _landings(repo):
    heads = reversed(repo.git("reflog", "--format=%H", "trunk").split())
    return [repo.git("diff", "--name-only", old, new).split() for old, new in itertools.pairwise(heads)]


def _readable(rig):
    found = Counter(Redis=len(TOKEN.findall(dump_of_redis(rig.redis))))
    for table in dump_of(rig.fleet.settings).split("\nCOPY "):
        found[table.split(" ", 1)[0]] += len(TOKEN.findall(table))
    return dict(+found)
