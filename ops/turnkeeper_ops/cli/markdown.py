"""A report as Markdown."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from turnkeeper.model import Usage, cost_of
from turnkeeper.plans import progress
from turnkeeper.plans.markdown import block, table, text
from turnkeeper_ops.cli import output


def of_a_report(report: dict[str, Any]) -> str:
    usage = Usage.model_validate(report["usage"])
    lines = [f"# {text(report['name'])}: {report['status']}", "", f"Run `{report['id']}`. {output.usage_line(usage)}."]
    if cause := (report["error"] or {}).get("message") or report["reason"]:
        lines += block(cause)
    if report["repos"]:
        columns = ("url", "into", "base", "tree", "landed")
        rows = ([name, *map(repo.get, columns)] for name, repo in report["repos"].items())
        lines += ["", "## Repositories", *table(["name", *columns], rows)]
    rows = ([job["name"], job["status"], _cost(job), _landed(job)] for job in report["jobs"])
    lines += ["", "## Jobs", *table(["name", "status", "cost", "landed"], rows)]
    for job in (*report["jobs"], *report["acceptance"]):
        lines += _job(job)
    if report["approvals"]:
        rows = ([each["check"], each["by"], " ".join(each["commits"].values())] for each in report["approvals"])
        lines += ["", "## Approvals", *table(["check", "by", "commits"], rows)]
    return "\n".join(lines)


def _cost(job: dict[str, Any]) -> str | None:
    return cost_of(Usage.model_validate(job["usage"])) if job["usage"] else None


def _landed(job: dict[str, Any]) -> str:
    return f"as {job['landed'][:12]}" if job["landed"] else progress.outcome(job["output"] or job) or "no"


def _job(job: dict[str, Any]) -> Iterator[str]:
    yield from ("", f"## {text(job['name'])}: {job['status']}")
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
    yield from table(["try", "stage", "what", "verdict", "commit", "notes"], rows)
    for each in evidence:
        if each["findings"]:
            columns = ("severity", "file", "lines", "evidence", "sha256")
            yield from ("", f"Findings of {text(each['stage'])}:")
            yield from table(columns, ([*map(finding.get, columns)] for finding in each["findings"]))
        elif each["diagnostics"] and not each["passed"]:
            yield from ("", f"Output of {text(each['stage'])} (SHA-256 {each['diagnostics']['sha256']}):")
            yield from block(output.plain(each["diagnostics"]["text"]))


def _notes(evidence: dict[str, Any]) -> str:
    notes = [evidence["reason"], *(f"{name}: {evidence[name]}" for name in ("agent", "by", "cache") if evidence[name])]
    notes += [f"input {path}: {sha256}" for path, sha256 in evidence["inputs"].items()]
    notes += [f"artifact {each['path']}: {each['sha256']}" for each in [evidence["artifact"]] if each]
    notes += [f"output: {each['sha256']}" for each in [evidence["diagnostics"]] if each and evidence["passed"]]
    return "; ".join(filter(None, notes))
