"""Finds what would keep a job's work from landing as it is, before an agent is paid for that work."""

from __future__ import annotations

from turnkeeper.plans import addresses
from turnkeeper.plans.orders import Target
from turnkeeper_workers.coding.git import attributes
from turnkeeper_workers.coding.git.program import GitError
from turnkeeper_workers.coding.job import publishing
from turnkeeper_workers.coding.job.context import Blocked, JobTurn


def vet(job: JobTurn) -> None:
    spec, repo = job.order.job, job.order.repo
    if spec.pushes:
        publishing.vet(job)
    if spec.has_an_agent:
        _vet_filters(job)
        _vet_signing(job)
        for url in {repo.checkpoints_url, *[repo.url] * (spec.merges or spec.pushes)}:
            if not addresses.folder_of(url):
                job.mirror.rehearse_a_push(job.saved.head, Target(url=url, ref=f"{job.workspace.refs}rehearsal"))
    job.state.vetted = job.state.build


def _vet_filters(job: JobTurn) -> None:
    """Git passes over one that is not defined, and would commit in the clear what it is to encrypt."""
    for name in sorted(attributes.filters(job.mirror.git, job.saved.head)):
        if not any(job.workspace.git.says("config", f"filter.{name}.{key}") for key in ("clean", "process", "smudge")):
            raise Blocked(
                f'The repository\'s .gitattributes names the filter "{name}", which git does not have here, so files '
                f"would be committed unfiltered. Define it under `setup`, or globally on the host {job.host.id}"
            )


def _vet_signing(job: JobTurn) -> None:
    if job.mirror.own.signing:
        try:
            job.workspace.git("commit-tree", "-S", job.saved.tree, input="A trial of signing")
        except GitError as error:
            raise Blocked(
                f"commit.gpgSign is on, and the job cannot sign ({error}). Give the worker a key that needs no prompt"
            ) from None
