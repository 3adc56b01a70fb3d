"""All that the checker sees, as plain data."""

import json
from collections import defaultdict
from dataclasses import dataclass


@dataclass
class Evidence:
    notes: list[dict]
    """The log of the scripted model, the tools, the stand-ins for people, and the storm."""
    launches: list[str]
    """A job's label, for each time that its agent started."""
    runs: list[dict]
    events: list[dict]
    landings: list[list[str]]
    """For each move of a target branch, the files that it changed."""
    files: dict[str, list[str]]
    """The lines of each file on the target branches."""
    processes: list[str]
    """What was still alive after the workers had exited."""
    readable: dict[str, int]
    """How many of the runs' tokens a dump of each table, and of Redis, shows."""

    def of(self, *whats):
        return [note for note in self.notes if note["what"] in whats]

    def runs_by_label(self):
        return {run["label"]: run for run in self.runs if run["label"]}

    def last_requests(self):
        """For each completed run's label, the request that the model answered with its output."""
        requests = {(request["label"], request["token"]): request for request in self.of("request")}
        outputs = ((run["label"], run["output"]) for run in self.runs if run["status"] == "completed")
        return {label: requests[label, output] for label, output in outputs if (label, output) in requests}

    def save(self, path):
        path.write_text(json.dumps(vars(self)))


def grouped(rows, *fields):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(field) for field in fields)].append(row)
    return dict(groups)
