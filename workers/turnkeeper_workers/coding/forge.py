"""Pull requests on GitHub and on Gitea, whose APIs differ in little but how one is found."""

from __future__ import annotations

import http.client
import itertools
import json
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from email.message import Message
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from turnkeeper.plans.schema import Forge
from turnkeeper.redaction import excerpt
from turnkeeper_workers.coding.git.landing import Refused
from turnkeeper_workers.coding.git.program import RemoteError
from turnkeeper_workers.coding.host import Host

_TIMEOUT_SECONDS = 60
_PAGE = 50
_LONGEST_TITLE = 240


class PullRequest(NamedTuple):
    number: int
    url: str
    is_open: bool
    is_merged: bool
    body: str

    @classmethod
    def of(cls, data: Any) -> PullRequest:
        return cls(
            data["number"], data["html_url"], data["state"] == "open", bool(data.get("merged_at")), data["body"] or ""
        )


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """One would take the token along, and turn a POST into a GET."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Api:
    def __init__(self, forge: Forge, host: Host) -> None:
        self._forge, self._token = forge, host.token(forge.variables) or ""
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise Refused(
                f"A pull request needs a token for {forge.repo}, and the worker has none. "
                f"Start it with {forge.variables[-1]} set"
            )

    def check(self) -> None:
        """Refuse a token that cannot so much as list pull requests."""
        self._call("GET", "/pulls", {"per_page": 1, "limit": 1})

    def get(self, url: str) -> PullRequest:
        return PullRequest.of(self._call("GET", f"/pulls/{quote(url.rpartition('/')[2], safe='')}"))

    def find(self, branch: str, base: str) -> list[PullRequest]:
        if self._forge.kind == "github":
            owner = str(self._forge.repo).partition("/")[0]
            query = {"head": f"{owner}:{branch}", "base": base, "state": "all", "per_page": 100}
            return [*map(PullRequest.of, self._call("GET", "/pulls", query))]
        # Gitea's list has no filter for the head, and its other route gives one pull request, which may be closed.
        one = self._call("GET", f"/pulls/{quote(base, safe='')}/{quote(branch)}", may_lack=True)
        others = self._open_on_gitea(branch, base) if one and one["state"] != "open" else ()
        return [PullRequest.of(each) for each in (one, *others) if each]

    def create(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        fields: dict[str, Any] = {"head": branch, "base": base, "title": title[:_LONGEST_TITLE], "body": body}
        if draft:
            fields |= {"draft": True} if self._forge.kind == "github" else {"title": f"WIP: {fields['title']}"}
        try:
            return PullRequest.of(self._call("POST", "/pulls", fields=fields))
        except Refused:
            # The request of a worker that has died may have got there first.
            if found := [each for each in self.find(branch, base) if each.is_open]:
                return found[0]
            raise

    def describe(self, pull: PullRequest, body: str) -> None:
        self._call("PATCH", f"/pulls/{pull.number}", fields={"body": body})

    def _open_on_gitea(self, branch: str, base: str) -> Iterator[Any]:
        for page in itertools.count(1):
            if not (pulls := self._call("GET", "/pulls", {"state": "open", "page": page, "limit": _PAGE})):
                return
            own = (each for each in pulls if each["head"]["repo_id"] == each["base"]["repo_id"])
            yield from (each for each in own if (each["head"]["ref"], each["base"]["ref"]) == (branch, base))

    def _call(self, method: str, path: str, query: Any = None, fields: Any = None, may_lack: bool = False) -> Any:
        url = f"{self._forge.api}/repos/{self._forge.repo}{path}"
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "turnkeeper"}
        headers |= {"Accept": "application/json", "Content-Type": "application/json"}
        if self._forge.kind == "github":
            headers |= {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        data = None if fields is None else json.dumps(fields).encode()
        request = urllib.request.Request(url + (f"?{urlencode(query)}" if query else ""), data, headers, method=method)
        try:
            with urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code == 404 and may_lack:
                return None
            with error:
                said = excerpt(" ".join(error.read(4000).decode(errors="replace").split()), 500)
            raise self._error(f"{method} {url} answered {error.code}: {said}", error.code, error.headers) from None
        except (OSError, http.client.HTTPException) as error:
            raise RemoteError(f"{method} {url} failed: {error}") from None
        except ValueError:
            raise Refused(f"{url} does not answer with JSON. Correct the forge's `api`") from None

    def _error(self, what: str, status: int, headers: Message) -> Exception:
        after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
        is_spent = headers.get("x-ratelimit-remaining") == "0" and reset.isdigit()
        is_limited = status == 429 or (status == 403 and (after or is_spent or "rate limit" in what.lower()))
        if not (is_limited or status >= 500):
            variables = " or ".join(self._forge.variables)
            return Refused(f"{what}. Check the repository's address, and that {variables} may write pull requests")
        error = RemoteError(what)
        if is_limited:
            error.retry_after = int(after) if after.isdigit() else int(reset) - time.time() if is_spent else 60
        return error
