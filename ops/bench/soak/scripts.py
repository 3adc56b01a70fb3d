"""The seeded work: what the scripted model asks for in each turn, and what each job does."""

AGENT = "soaked"
TOOLS = {"work": 50, "work_in_thread": 25, "unsafe": 16, "guarded": 5, "delegate": 4}
_DEEPEST = 2


def agent_script(chance, label, depth=0):
    """The last turn has no calls: it is the answer."""
    length = chance.randint(1, 4) if depth else chance.randint(3, 16)
    turns = [
        [_call(chance, f"{label}/{turn}.{place}", depth) for place in range(chance.choice([1, 1, 1, 2, 3]))]
        for turn in range(1, length + 1)
    ]
    return {"label": label, "turns": [{"seconds": _seconds(chance), "calls": calls} for calls in [*turns, []]]}


def family(script):
    """The script, and those of all its descendants."""
    yield script
    for call in (call for turn in script["turns"] for call in turn["calls"]):
        for child in call.get("children", []):
            yield from family(child)


def job_plan(chance, label, url):
    """The scripted agent appends, so a repeat shows in git. It leaves a process behind for its supervisor to end."""
    build = f'echo {label} >> "$PROBE/launches.log"; sleep 900 & sleep {10 * _seconds(chance)}; echo {label} >> {label}'
    stages = [
        {"name": "build", "agent": "scripted", "prompt": build},
        *([{"name": "ask", "approval": "Merge it?"}] if chance.random() < 0.5 else []),
        {"name": "land", "merge": True},
    ]
    repos, agents = {"app": {"url": url, "test": f"test -s {label}"}}, {"scripted": {"command": ["sh"]}}
    return {"version": 1, "name": "soak", "repos": repos, "agents": agents, "jobs": {label: {"stages": stages}}}


def _call(chance, label, depth):
    [tool] = chance.choices([*TOOLS], [*TOOLS.values()])
    call = {"tool": "work" if tool == "delegate" and depth == _DEEPEST else tool, "seconds": _seconds(chance)}
    if call["tool"] == "delegate":
        call["children"] = [agent_script(chance, f"{label}.{n}", depth + 1) for n in range(chance.randint(1, 3))]
    elif tool == "guarded":
        call["allowed"] = chance.random() < 0.8
    return call


def _seconds(chance):
    return round(chance.uniform(0, 0.2), 3)
