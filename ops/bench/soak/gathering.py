"""Reads the evidence from the logs, from git, from the process table and, in plain SQL, from the database."""

import contextlib
import itertools
import json

from support.waiting import until

from .evidence import Evidence

_RUNS = """
SELECT json_build_object('id', id, 'kind', kind, 'name', name, 'status', status, 'turns', turns, 'parent', parent_id,
    'output', output::json, 'why', coalesce(error::json, reason::json))
FROM turnkeeper_runs
"""
_EVENTS = """
SELECT json_build_object('run', run_id, 'seq', seq, 'type', type, 'at', extract(epoch FROM at), 'data', data::json)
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
        runs=[run for (run,) in until(lambda: rig.finds(_RUNS), "the runs")],
        events=[event for (event,) in rig.query(_EVENTS)],
        landings=[changed for repo in rig.repos for changed in _landings(repo)],
        files={name: repo.read(name).splitlines() for repo in rig.repos for name in repo.files() - {"README"}},
        processes=[f"{each.pid} {' '.join(each.info['cmdline'] or [])}" for each in rig.descendants()],
    )


def _lines(path):
    return path.read_text().splitlines() if path.exists() else []


def _landings(repo):
    heads = reversed(repo.git("reflog", "--format=%H", "trunk").split())
    return [repo.git("diff", "--name-only", old, new).split() for old, new in itertools.pairwise(heads)]
