"""A report as Markdown. What users, models and commands have written stays text in it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from turnkeeper.model import Usage
from turnkeeper_ops.cli import output


def of_a_report(report: dict[str, Any]) -> str:
    usage = Usage.model_validate(report["usage"])
    lines = [f"# {_text(report['name'])}: {report['status']}", "", f"Run `{report['id']}`. {output.usage_line(usage)}."]
    if cause := (report["error"] or {}).get("message") or report["reason"]:
        lines += _block(cause)
    if report["repos"]:
        columns = ("url", "into", "base", "tree", "landed")
        rows = ([name, *map(repo.get, columns)] for name, repo in report["repos"].items())
        lines += ["", "## Repositories", *_table(["name", *columns], rows)]
    for job in (*report["jobs"], *report["acceptance"]):
        lines += _job(job)
    if report["approvals"]:
        rows = ([each["check"], each["by"], " ".join(each["commits"].values())] for each in report["approvals"])
        lines += ["", "## Approvals", *_table(["check", "by", "commits"], rows)]
    return "\n".join(lines)


def _job(job: dict[str, Any]) -> Iterator[str]:
    yield from ("", f"## {_text(job['name'])}: {job['status']}")
    if not (evidence := job["evidence"]):
        return
    rows = [
        [
            each["attempt"],
            each["stage"],
            each["activity"],
            "pass" if each["passed"] else "fail",
            (each["commit"] or "")[:12],
            _notes(each),
        ]
        for each in evidence
    ]
    yield from _table(["try", "stage", "what", "verdict", "commit", "notes"], rows)
    for each in evidence:
        if each["findings"]:
            columns = ("severity", "file", "lines", "evidence", "sha256")
            yield from ("", f"Findings of {_text(each['stage'])}:")
            yield from _table(columns, ([*map(finding.get, columns)] for finding in each["findings"]))
        elif each["diagnostics"] and not each["passed"]:
            yield from ("", f"Output of {_text(each['stage'])} (SHA-256 {each['diagnostics']['sha256']}):")
            yield from _block(output.plain(each["diagnostics"]["text"]))


def _notes(evidence: dict[str, Any]) -> str:
    notes = [evidence["reason"], *(f"{name}: {evidence[name]}" for name in ("agent", "by", "cache") if evidence[name])]
    notes += [f"input {path}: {sha256}" for path, sha256 in evidence["inputs"].items()]
    notes += [f"artifact {each['path']}: {each['sha256']}" for each in [evidence["artifact"]] if each]
    notes += [f"output: {each['sha256']}" for each in [evidence["diagnostics"]] if each and evidence["passed"]]
    return "; ".join(filter(None, notes))


def _table(heads: Iterable[str], rows: Iterable[list[Any]]) -> list[str]:
    names = list(heads)
    cells = (" | ".join("" if cell is None else _text(cell) for cell in row) for row in rows)
    return ["", f"| {' | '.join(names)} |", "|---" * len(names) + "|", *(f"| {row} |" for row in cells)]


def _block(text: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return ["", fence, text.rstrip(), fence]


def _text(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", " ".join(str(value).split()))
