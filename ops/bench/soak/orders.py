"""Starts the seeded runs, and notes what each should do."""

import json
import random

from .options import FRAMEWORKS
from .plans import job_plan, ticket_plan
from .scripts import Scripts, family, start_options
from .tail import Tail

_CYCLE = 36
_TICKETS, _JOBS, _THREADS = (0,), (4, 22), (3, 9, 15, 21, 27, 33)
"""Their places in each cycle of orders. The others are agents."""


class Orders:
    def __init__(self, rig, seed, agents, *, on_stream, for_a_release=False):
        self._rig, self._seed, self._agents, self._on_stream = rig, seed, agents, on_stream
        self._for_a_release, self._number, self._agents_started = for_a_release, 0, 0
        self._requests, self._interruptions, self._due = Tail(rig.folder, "request"), {}, []
        self._is_in_doubt = False

    @property
    def pending(self):
        """A start was cut off, and may or may not have been stored. Its key makes it safe to send again."""
        return self._is_in_doubt or bool(self._due)

    def interrupt(self):
        """Send each message that was kept back, once the model has been asked for the round that it waits for."""
        if self._is_in_doubt:  # Its thread may not have all of its other runs yet.
            return
        asked = ((note["label"], note["turn"]) for note in self._requests.news())
        self._due += filter(None, (self._interruptions.pop(each, None) for each in asked))
        while self._due:
            thread, script = self._due[0]
            for _ in range(2):
                run_id = self._start(script, thread=thread, on_busy="interrupt")
            self._note(script, run_id, thread=thread)
            del self._due[0]

    def place(self):
        name = f"{'old' if self._for_a_release else 'new'}{self._number}"
        chance, place = random.Random(f"order {self._seed} {name}"), self._number % _CYCLE
        self._is_in_doubt = True
        if place in _JOBS:
            self._start_job(chance, f"job-{name}")
        elif place in _TICKETS and not self._for_a_release:
            self._start_tickets(chance, f"ticket-{name}")
        elif place in _THREADS and not self._for_a_release and {*self._agents} & {*FRAMEWORKS}:
            self._start_thread(chance, f"thread-{name}")
        else:
            self._start_agent(chance, f"agent-{name}")
        self._number, self._is_in_doubt = self._number + 1, False

    def _start_job(self, chance, label):
        asks = chance.random() < 0.5
        plan = job_plan(chance, label, chance.choice(self._rig.repos).url, asks)
        self._rig.log.note("job", label, run=self._rig.client.start_plan(plan, key=label).id, asks=asks)

    def _start_tickets(self, chance, name):
        """Two runs of one plan compete for the first ticket."""
        url, asks, runs = chance.choice(self._rig.repos).url, chance.random() < 0.5, {}
        for labels in ([f"{name}-a"], [f"{name}-a", f"{name}-b"]):
            plan = ticket_plan(chance, labels, url, asks)
            runs[labels[-1]] = self._rig.client.start_plan(plan, key=labels[-1]).id
        for label, run in runs.items():
            self._rig.log.note("job", label, run=run, asks=asks, is_a_ticket=True)

    def _start_thread(self, chance, name):
        """Each message is sent twice. In half of the threads, the last is kept back to interrupt one of the others."""
        is_cut = chance.random() < 0.5
        # A tool that is cut off keeps the message that it has received.
        scripts = Scripts(chance, self._agents, without=["listen"] * is_cut).thread(name)
        queued = scripts[:-1] if is_cut else scripts
        if is_cut:
            target = chance.choice(queued)
            self._interruptions[target["label"], chance.randint(1, len(target["turns"]))] = name, scripts[-1]
        runs = {script["label"]: self._start(script, thread=name) for script in queued * 2}
        for script in queued:
            self._note(script, runs[script["label"]], thread=name, may_be_cut=is_cut)

    def _start_agent(self, chance, label):
        agent = self._agents[self._agents_started % len(self._agents)]
        script = Scripts(chance, self._agents, self._for_a_release).agent(label, agent)
        self._note(script, self._start(script))
        self._agents_started += 1

    def _start(self, script, **options):
        options |= start_options(script)
        return self._rig.client.start(script["agent"], json.dumps(script), key=script["label"], **options).id

    def _note(self, script, run_id, thread=None, may_be_cut=False):
        for each in family(script):
            calls, own = [len(turn["calls"]) for turn in each["turns"]], thread if each is script else None
            self._rig.log.note(
                "agent", each["label"], calls=calls, stream=each["stream"], thread=own, may_be_cut=may_be_cut
            )
        if script["stream"]:
            self._on_stream(script["label"], run_id)
