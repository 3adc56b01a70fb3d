"""The protocols' real npm clients, against `serve` and against an application's own view."""

import itertools
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi import FastAPI, Request

from support import frameworks, scripted_server
from support.provider import serving
from support.scripted import call, model, script
from support.site import Site
from support.stepping import take_over
from support.waiting import until
from turnkeeper import Chat
from turnkeeper.chat.vercel_ai import DISCARDED
from turnkeeper_workers import approval
from turnkeeper_workers.testing.inline_worker import InlineWorker

PROTOCOLS = ["vercel-ai-7", "vercel-ai-6", "ag-ui"]
pytestmark = pytest.mark.parametrize("protocol", PROTOCOLS)
each_framework = pytest.mark.parametrize("framework", frameworks.NAMES)
_numbers = itertools.count()


class Page:
    def __init__(self, node, protocol, **where):
        self._node, self._number = node, next(_numbers)
        self.do("open", protocol, where)

    def do(self, *action):
        print(json.dumps([self._number, *action]), file=self._node.stdin, flush=True)
        seen = SimpleNamespace(**json.loads(self._node.stdout.readline()))
        seen.lines = ["user" if line.startswith('user: {"turns"') else line for line in seen.lines]
        return seen

    def shows(self, *lines, busy=False, error=None):
        def is_so():
            self.seen = self.do("look")
            return (self.seen.lines, self.seen.busy, self.seen.error) == ([*lines], busy, error)

        try:
            until(is_so, timeout=20)
        except AssertionError:
            assert (self.seen.lines, self.seen.busy, self.seen.error) == ([*lines], busy, error)

    def asked(self):
        return until(lambda: (seen := self.do("look")).asked and not seen.busy and seen.asked, timeout=20)


async def ask(label: str) -> str:
    """Ask a person."""
    return f"{label} {await approval('Sure?', details={'label': label})}"


@pytest.fixture(scope="module")
def node():
    script = Path(__file__).parent / "clients" / "page.mjs"
    with subprocess.Popen(["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.stdin.close()


@pytest.fixture
def framework():
    return "pydantic_ai"


@pytest.fixture
def site(embedded_settings, framework, protocol, probe):
    """At /own, an application's view gives each user a thread, whatever the browser calls it."""
    site, app = Site(embedded_settings), FastAPI()
    chat, worker = Chat(site.client, "agent", protocol=protocol), InlineWorker(site.database)

    @app.api_route("/{rest:path}", methods=["GET", "POST", "DELETE"])
    async def view(request: Request):
        return await chat.starlette_response(request, thread=request.headers["user"])

    site.app.mount("/own", app)
    with serving(scripted_server.respond) as url:
        worker.start(frameworks.load(framework).build(url, [*scripted_server.TOOLS, ask], **scripted_server.MARKS))
        site.stepper = worker._stepper
        yield site
        probe.open("rest")
        site.client.cancel_all()
        worker.close()
    site.close()


@pytest.fixture
def load(node, site, protocol):
    """Opens the page, as a reload does."""
    where = {"url": f"{site.url}/v1/chat/{protocol}/agent", "headers": {"Authorization": f"Bearer {site.token()}"}}
    return lambda **other: Page(node, protocol, **where | {"thread": "t"} | other)


@each_framework
def test_text_and_calls_stream_and_a_reload_picks_the_answer_up(load, probe):
    page = load()
    page.do("send", script([call("a")], [model(text="Hello", halt="rest")]))
    page.shows("user", "work: a ok", "assistant: He", busy=True)
    reloaded = load()
    reloaded.shows("user", "work: a ok", "assistant: He", busy=True)
    probe.open("rest")
    first = ["user", "work: a ok", "assistant: Hello"]
    reloaded.shows(*first)
    page.shows(*first)
    page.do("send", script([call("b")], name="again"))

    page.shows(*first, "user", "work: b ok", "assistant: done")
    load().shows(*first, "user", "work: b ok", "assistant: done")
    assert set(probe.requests.values()) == {1}


@each_framework
@pytest.mark.parametrize("approves", [True, False])
def test_an_approval_is_asked_again_after_a_reload_and_answered_in_the_chat(load, probe, approves):
    page = load()
    page.do("send", script([call("a"), call("pay", "guarded")]))
    assert page.asked() == [{"label": "pay"}]
    page = load()
    assert page.asked() == [{"label": "pay"}]
    page.do("decide", approves)

    until(lambda: (seen := page.do("look")).lines[-1] == "assistant: done" and not seen.busy, timeout=20)
    lines = page.do("look").lines
    assert lines[1] == "work: a ok" and ("guarded: pay ok" in lines) == approves == ("pay" in probe.starts)
    assert not any(line.endswith("open") for line in lines)


def test_a_question_inside_a_tool_is_an_approval_too(load):
    page = load()
    page.do("send", script([call("a", "ask")]))
    assert "a" in json.dumps(page.asked())
    page.do("decide", True)

    until(lambda: {"ask: a True", "assistant: done"} <= set(page.do("look").lines), timeout=20)


@each_framework
def test_stop_ends_the_answer_and_the_chat_goes_on(load, site, protocol):
    page = load()
    page.do("send", script([model(text="Hello", halt="rest")]))
    page.shows("user", "assistant: He", busy=True)
    assert len(site.api().delete(f"/v1/chat/{protocol}/agent/t").json()["ids"]) == 1
    page.shows("user", "assistant: He")
    page.do("send", script(name="again"))

    page.shows("user", "assistant: He", "user", "assistant: done")
    load().shows("user", "assistant: He", "user", "assistant: done")


def test_the_text_of_an_attempt_that_died_does_not_pass_for_the_answer(load, site, protocol, probe):
    page = load()
    page.do("send", script([call("a")], [model(text="Hello", halt="rest")]))
    page.shows("user", "work: a ok", "assistant: He", busy=True)
    take_over(site.stepper, site.client.list()[0])
    until(lambda: probe.requests["2"] == 2)
    probe.open("rest")

    page.shows("user", "work: a ok", *[f"assistant: He{DISCARDED}"] * (protocol == "vercel-ai-6"), "assistant: Hello")
    load().shows("user", "work: a ok", "assistant: Hello")


def test_a_failure_keeps_its_cause_from_the_user_and_can_be_tried_again(load, protocol, probe):
    page = load()
    page.do("send", script([model(status=401)]))
    page.shows("user", error="The answer has failed.")
    page.do(*("send", script(name="again")) if protocol == "ag-ui" else ["regenerate"])

    page.shows(*["user"] * (1 + (protocol == "ag-ui")), "assistant: done")


def test_an_image_reaches_the_model_and_comes_back_after_a_reload(load, probe):
    load().do("send", script(), "iVBOR/8+")
    until(lambda: probe.requests)

    load().shows("user: data:image/png;base64,iVBOR/8+", "user", "assistant: done")
    assert "data:image/png;base64,iVBOR/8+" in json.dumps(probe.notes("request"))


def test_in_an_own_view_someone_else_approves_and_the_browser_picks_no_thread(load, site):
    def of(user):
        return load(url=f"{site.url}/own/chat", headers={"user": user}, thread="ada")

    page = of("ada")
    page.do("send", script([call("pay", "guarded")]))
    page.shows("user", "guarded: open", busy=True)
    of("eve").shows()
    until(lambda: site.client.list(thread="ada")[0].waiting_for)
    site.client.list(thread="ada")[0].approve()

    page.shows("user", "guarded: pay ok", "assistant: done")


def test_what_a_browser_may_not_do_is_refused(site, protocol, probe):
    def post(user, *parts, role="user", id="m", resume=None):
        message = {"id": id, "role": role, **({"content": [*parts]} if protocol == "ag-ui" else {"parts": [*parts]})}
        body = {"threadId": "t", "runId": "r", "messages": [] if resume else [message], "resume": resume}
        return site.stranger(user=user).post("/own/chat", json=body).status_code

    def approve(user):
        if protocol == "ag-ui":
            return post(user, resume=[{"interruptId": request.id, "status": "resolved", "payload": {"approved": True}}])
        approved = {"state": "approval-responded", "approval": {"id": request.id, "approved": True}}
        return post(user, {"type": "tool-guarded", "toolCallId": "c", **approved}, role="assistant", id=run.id)

    run = site.client.start("agent", script([call("pay", "guarded")]), thread="ada")
    [request] = until(lambda: run.refresh().waiting_for)
    file = {"type": "image", "source": {"type": "url", "value": "s3://a/b"}}

    assert (approve("ada"), approve("eve")) == (403, 200 if protocol == "ag-ui" else 404)
    assert post("eve", file if protocol == "ag-ui" else {"type": "file", "url": "s3://a/b"}) == 422
    assert post("eve", {"type": "text", "text": ""}) == 422
    assert site.stranger(user="eve").post("/own/chat", data={"a": "form"}).status_code == 415
    assert site.stranger(user="eve").post("/own/chat", json=[]).status_code == 422
    assert (len(site.client.list()), run.refresh().status, probe.starts) == (1, "waiting", {})
