"""Works out a repository's forge from its URL."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from turnkeeper.errors import InvalidInput
from turnkeeper.plans import addresses
from turnkeeper.plans.schema import Forge, Plan

_GITHUB = ("github.com", "www.github.com", "ssh.github.com")


def of_a_repo(plan: Plan, name: str) -> Forge | None:
    """With nothing left to a default. A plan that neither names one nor pushes has none."""
    repo, jobs = plan.repos[name], [job for job in plan.jobs.values() if plan.repo_of(job) == name]
    opens = any(stage.pull_request for job in jobs for stage in job.stages)
    if addresses.folder_of(repo.url):
        if (opens or repo.forge) and not (repo.forge and repo.forge.api and repo.forge.repo):
            raise InvalidInput("a pull request needs the repository on its forge. Give `url` as its git URL there.")
        return repo.forge
    url = urlsplit(repo.url if "://" in repo.url else "ssh://" + repo.url.replace(":", "/", 1))
    is_github = url.hostname in _GITHUB
    forge = repo.forge or (Forge(kind="github") if is_github and any(job.pushes for job in jobs) else None)
    if forge is None:
        if opens:
            raise InvalidInput(f"say what {url.hostname} is, for its pull requests: `forge: github` or `forge: gitea`.")
        return None
    if not (path := re.fullmatch(r"(.*?)/+([^/]+/[^/]+?)(\.git)?", url.path)) and not forge.repo:
        raise InvalidInput("its URL does not end with OWNER/NAME. Give that: forge: {kind: ..., repo: OWNER/NAME}")
    is_web = url.scheme.startswith("http")
    site = f"{url.scheme}://{url.netloc}{path[1] if path else ''}" if is_web else f"https://{url.hostname}"
    api = "https://api.github.com" if is_github else f"{site}/api/{'v3' if forge.kind == 'github' else 'v1'}"
    return forge.model_copy(update={"api": (forge.api or api).rstrip("/"), "repo": forge.repo or (path and path[2])})
