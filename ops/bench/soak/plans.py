"""The seeded work of coding agents."""

from .scripts import seconds


def job_plan(chance, label, url, asks):
    return _plan({label: {"stages": _stages(chance, label, asks)}}, url, f"test -s {label}")


def ticket_plan(chance, labels, url, asks):
    build, *rest = _stages(chance, "{item}", asks)
    job = {"each": labels, "stages": [build, {"name": "check", "run": 'test -s "$TURNKEEPER_ITEM"'}, *rest]}
    return _plan({"ticket": job}, url, None) | {"merge_order": "ready"}


def _stages(chance, label, asks):
    """The scripted agent appends a line that is new each time, so a repeat shows in git.

    It leaves a process behind for its supervisor to end.
    """
    build = (
        f'echo {label} >> "$PROBE/launches.log"; sleep 900 & sleep {10 * seconds(chance)}; '
        f"echo {label} said$(od -An -N6 -tx1 /dev/urandom | tr -d ' ') | tee -a {label}"
    )
    return [
        {"name": "build", "agent": "scripted", "prompt": build},
        *([{"name": "ask", "approval": "Merge it?"}] if asks else []),
        {"name": "land", "merge": True},
    ]


def _plan(jobs, url, test):
    repos, agents = {"app": {"url": url, "test": test}}, {"scripted": {"command": ["sh"]}}
    return {"version": 1, "name": "soak", "repos": repos, "agents": agents, "jobs": jobs}
