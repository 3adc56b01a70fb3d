"""The seeded work of agents: what the scripted model asks for in each round."""

from .options import FRAMEWORKS, WORKFLOW
from .words import new_token

TOOLS = {"work": 42, "work_in_thread": 22, "unsafe": 16, "guarded": 7, "delegate": 3, "nap": 3}
LATER_TOOLS = {"listen": 3, "publish": 2}
"""These need what the first release lacks: a message's key, and `approval`."""
_WITH_CHILDREN = ("delegate", "publish")
_DEEPEST = 2
_TIME_TO_SEND = 0.4


class Scripts:
    def __init__(self, chance, agents, for_a_release=False, without=()):
        self._chance, self._agents, self._for_a_release = chance, agents, for_a_release
        tools = TOOLS if for_a_release else TOOLS | LATER_TOOLS
        self._tools = {tool: share for tool, share in tools.items() if tool not in without}

    def agent(self, label, agent):
        return self._script(label, agent, self._chance.randint(3, 16), depth=0)

    def thread(self, name):
        """A script for each of its messages. One in three goes to another agent than the first did, if there is one."""
        chance, agents = self._chance, [each for each in self._agents if each in FRAMEWORKS]
        first = chance.choice(agents)
        chosen = [first, *(chance.choice([first, first, *agents]) for _ in range(chance.randint(1, 3)))]
        return [self._script(f"{name}:{n}", agent, chance.randint(0, 3), depth=0) for n, agent in enumerate(chosen)]

    def _script(self, label, agent, length, depth):
        """The last round has no calls: it is the answer."""
        chance = self._chance
        calls = [
            [self._call(f"{label}/{turn}.{place}", depth) for place in range(chance.choice([1, 1, 1, 2, 3]))]
            for turn in range(1, length + 1)
        ]
        turns = [self._round(agent, each) for each in [*calls, []]]
        own = {"agent": agent, "stream": chance.random() < 0.3, "private": new_token(chance)}
        return {"label": label, **own, "turns": turns}

    def _round(self, agent, calls):
        """A message that comes during the answer races with the run's end, so that is where most are sent."""
        odds = 0 if agent == WORKFLOW or self._for_a_release else 0.04 if calls else 0.3
        if self._chance.random() < odds:
            return {"seconds": _TIME_TO_SEND * self._chance.random(), "calls": calls, "invites": True}
        return {"seconds": seconds(self._chance), "calls": calls}

    def _call(self, label, depth):
        chance = self._chance
        [tool] = chance.choices([*self._tools], [*self._tools.values()])
        call = {"tool": "work" if tool in _WITH_CHILDREN and depth == _DEEPEST else tool, "seconds": seconds(chance)}
        if call["tool"] in _WITH_CHILDREN:
            call["children"] = [
                self._script(f"{label}.{n}", chance.choice(self._agents), chance.randint(1, 4), depth + 1)
                for n in range(chance.randint(1, 3))
            ]
        if call["tool"] in ("guarded", "publish"):
            call["verdict"] = chance.choice(["approve", "approve", "edit", "edit", "deny"])
        return call


def family(script):
    """The script, and those of all its descendants."""
    yield script
    for call in (call for turn in script["turns"] for call in turn["calls"]):
        for child in call.get("children", []):
            yield from family(child)


def start_options(script):
    """The label lets the checker find the script's run."""
    return {"labels": {"soak": script["label"]}} | ({} if script["agent"] == WORKFLOW else {"stream": script["stream"]})


def seconds(chance):
    return round(chance.uniform(0, 0.2), 3)
