"""All that the checker sees, as plain data."""

import json
from collections import defaultdict
from dataclasses import dataclass


@dataclass
class Evidence:
    notes: list[dict]
    """The log of the scripted model, the tools, the operator's stand-in and the storm."""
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

    def of(self, *whats):
        return [note for note in self.notes if note["what"] in whats]

    def save(self, path):
        path.write_text(json.dumps(vars(self)))


def grouped(rows, *fields):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(field) for field in fields)].append(row)
    return dict(groups)
