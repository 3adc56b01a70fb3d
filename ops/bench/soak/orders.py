"""Starts the seeded runs, and notes what each should do."""

import json
import random

from .scripts import AGENT, agent_script, family, job_plan

_AGENTS_A_JOB = 16


class Orders:
    def __init__(self, rig, seed):
        self._rig, self._seed, self._number = rig, seed, 0
        self.pending = False
        """A start was cut off, and may or may not have been stored. Its key makes it safe to send again."""

    def place(self):
        chance, self.pending = random.Random(f"order {self._seed} {self._number}"), True
        if self._number % (_AGENTS_A_JOB + 1) == 0:
            self._start_job(chance, f"job-{self._number}")
        else:
            self._start_agent(chance, f"agent-{self._number}")
        self._number, self.pending = self._number + 1, False

    def _start_job(self, chance, label):
        plan = job_plan(chance, label, chance.choice(self._rig.repos).url)
        self._rig.log.note("job", label, run=self._rig.client.start_plan(plan, key=label).id)

    def _start_agent(self, chance, label):
        script = agent_script(chance, label)
        self._rig.client.start(AGENT, json.dumps(script), key=label)
        for each in family(script):
            self._rig.log.note("agent", each["label"], calls=[len(turn["calls"]) for turn in each["turns"]])
