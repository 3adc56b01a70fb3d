"""What the pages say, where that needs no browser."""

import pytest

from support.repos import SCRIPTED
from support.scripted import call, model, script
from support.stepping import in_background, make_due, take_over
from support.waiting import results, until
from turnkeeper import kinds
from turnkeeper.plans.progress import JobProgress
from turnkeeper.store.coding.reports import Report
from turnkeeper.store.run import inspection
from turnkeeper_ops.web.dashboard import diffs, graph, pages, tabs
from turnkeeper_workers import approval, step, workflow

SQLITE = pytest.mark.parametrize("settings", ["embedded"], indirect=True)
POSTGRESQL = pytest.mark.parametrize("settings", ["fleet"], indirect=True)


@SQLITE
def test_a_workflow_is_started_by_the_api_and_signed_off_on_its_page(site, make_stepper):
    @workflow
    async def publish(brief: dict) -> str:
        text = await step("draft", str.upper, brief["topic"])
        return text * await approval("Publish <this>?", details=[text], step="sign-off")

    api, visitor, stepper = site.api(), site.visitor(), make_stepper(publish)
    run = api.post("/v1/runs", json={"name": "publish", "input": {"topic": "<b>tea"}}).raise_for_status().json()
    path = f"/runs/{run['id']}"
    stepper.run()
    for page in (visitor.get(path).text, visitor.get("/inbox").text):
        assert "Publish &lt;this&gt;?" in page and "&lt;B&gt;TEA" in page
        assert "Approve with other arguments" not in page and "See the changes" not in page
    page = visitor.get(path).text
    assert "<b>draft</b>" in page and "&lt;b&gt;tea" in page and "tab=conversation" not in page

    [request] = api.get(f"/v1{path}").json()["waiting_for"]
    visitor.post(f"{path}/approve", data={"csrf": visitor.csrf, "request": request["id"]})
    stepper.run()

    assert '<p class="text">&lt;B&gt;TEA</p>' in visitor.get(path).text and "workflow" in visitor.get("/").text
    assert (api.get(f"/v1{path}").json()["kind"], api.get(f"/v1{path}/messages").json()) == (
        "workflow",
        {"items": []},
    )


@POSTGRESQL
def test_a_timeline_shows_retries_recoveries_streamed_text_and_failures(site, stepper, probe, monkeypatch):
    monkeypatch.setenv("TURNKEEPER_FLOWER_URL", "http://localhost:5555/")
    visitor = site.visitor()
    turns = [model(status=503), call("a\0\u202e")], [call("b", "fail", unless="mended")]
    run = site.client.start("scripted", script(*turns), stream=True)

    def page(**query):
        return visitor.get(f"/runs/{run.id}", params=query).raise_for_status().text

    stepper.run()
    make_due(stepper)
    stepper.run()
    assert all(text in page() for text in ("Retry 1", "Turn 2", "the disk is on fire"))
    assert f'href="http://localhost:5555/tasks?name=turnkeeper.turn%20{run.id}"' in page()
    assert r"a\x00\u202e ok" in page(tab="conversation")

    probe.open("mended")
    visitor.post(f"/runs/{run.id}/retry", data={"csrf": visitor.csrf})
    with in_background(stepper.run):
        try:
            until(lambda: '<b>Writing</b></p><p class="text">do<' in page(), "the streamed text")
            take_over(stepper, run)
        finally:
            probe.open("stream")
    assert "Recovered from a lost worker" in page() and "Writing" not in page()

    monkeypatch.setattr(tabs, "_EVENTS", 3)
    assert "Earlier events" in page() and "Turn 1" not in page()
    assert "<b>Started</b>" in page(before=3)


@SQLITE
def test_the_inbox_takes_replies_results_refusals_and_budgets(site, stepper):
    visitor = site.visitor()
    turns = [call("Which region?", "listen")], [call("ticket", "outside")], [call("pay", "guarded")]
    run = site.client.start("scripted", script(*turns), budget={"turns": 3})
    answers = [
        ("Which region?", "send", {"text": "Europe"}),
        ("Give the result of", "supply", {"result": '"T-1"'}),
        ("Approve <code>guarded", "deny", {"reason": "Too much"}),
        ("The budget is spent", "resume", {"measure": "turns", "amount": "9"}),
    ]

    for question, action, form in answers:
        stepper.run()
        assert question in visitor.get("/inbox").text
        assert visitor.post(f"/runs/{run.id}/{action}", data={"csrf": visitor.csrf, **form}).status_code == 303
    stepper.run()

    assert results(run) == ["Europe", "T-1", "Too much"]
    assert "Nothing waits for you" in visitor.get("/inbox").text
    late = visitor.post(f"/runs/{run.id}/approve", data={"csrf": visitor.csrf})
    assert (late.status_code, "it was answered, or timed out" in late.text) == (409, True)


@SQLITE
def test_a_call_in_doubt_is_shown_with_its_idempotency_key(site, stepper, probe):
    run = site.client.start("scripted", script([call("card", "charge", gate="bank")]))
    with in_background(stepper.step):
        probe.wait_until(started={"card"})
        take_over(stepper, run)
        probe.open("bank")
    stepper.run()

    deciding, reading = (site.visitor(*scopes).get("/inbox").text for scopes in (["read", "approve"], ["read"]))

    assert probe.notes("start")[0]["key"] in deciding
    assert ("Run it again" in deciding, "Run it again" in reading) == (True, False)


def test_the_list_and_the_fleet_show_what_stands_still(site, stepper):
    visitor = site.visitor()
    site.client.start("scripted", script([call("ask", "delegate", prompts=[script()])]))
    site.client.start("unheard-of", tenant="acme")
    stepper.run()
    visitor.post("/limits", data={"csrf": visitor.csrf, "subject": "tenant:acme", "concurrency": "3"})

    fleet = visitor.get("/fleet")
    assert all(text in fleet.text for text in ("stepper:", "0 of 16", "no worker", "tenant:acme"))
    assert "default-src 'none'" in fleet.headers["content-security-policy"]
    rows = {query: visitor.get(f"/?{query}").text.count('class="row"') for query in ("", "name=scripted", "tenant=x")}
    assert rows == {"": 2, "name=scripted": 2, "tenant=x": 0}
    assert "is not a status" in visitor.get("/?status=%00").text


def test_the_list_pages_through_a_tenants_top_level_runs(site, stepper, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE", 1)
    delegating = script([call("ask", "delegate", prompts=[script()])])
    for tenant in ("acme", "other", "acme"):
        site.client.start("scripted", delegating, tenant=tenant)
    stepper.run()
    everything, visitor = site.client.list(), site.visitor(tenant="acme")
    newer, older = (run.id for run in everything if run.tenant == "acme" and not run.parent_id)

    first, second = visitor.get("/").text, visitor.get("/", params={"cursor": newer}).text

    assert [[run.id for run in everything if f"/runs/{run.id}" in page] for page in (first, second)] == [
        [newer],
        [older],
    ]
    assert (f"?cursor={newer}" in first, f"?cursor={older}" in second) == (True, False)


@POSTGRESQL
def test_every_tab_of_every_kind_of_run_opens_for_a_blocked_plan(site, either_yard, repo):
    stages = [{"run": "seq 5000"}, {"agent": "gone", "prompt": "Hello"}]
    agents = {"sh": SCRIPTED, "gone": {"command": ["no-such-program"]}}
    plan = {"version": 1, "repos": {"r": {"url": repo.url}}, "agents": agents}
    run = either_yard.run(plan | {"jobs": {"fix": {"stages": stages}, "next": {"needs": ["fix"], "stages": stages}}})
    visitor = site.visitor()

    for each in site.client.list():
        for tab in tabs.names_for(kinds.of(each)):
            assert each.id in visitor.get(f"/runs/{each.id}?tab={tab}").raise_for_status().text

    assert run.status == "blocked"
    assert [each["name"] for each in site.api().get("/v1/inbox").json()["items"]] == ["fix"]
    with site.database.connect() as connection:
        counting = inspection.commands(connection, run.id, 10)[0]
        assert inspection.log_tail(connection, counting.id, 10) == ("4999\n5000\n", True)
    assert visitor.get(f"/runs/{counting.id}/logs").text.split() == [str(number + 1) for number in range(5000)]


def test_a_diffs_content_is_not_taken_for_its_headers():
    [file] = diffs.files(
        "diff --git a/x.sql b/x.sql\n--- a/x.sql\n+++ b/x.sql\n@@ -7,2 +9,2 @@\n--- old\n+++ new\n z\n"
    )

    assert file.path == "x.sql"
    assert file.lines[1:] == [("removed", "--- old", 7, None), ("added", "+++ new", None, 9), ("same", " z", 8, 10)]


def test_no_job_is_drawn_on_an_edge_that_skips_its_column():
    needs = {"a": [], "b": ["a"], "c": ["a", "b"]}

    a, b, c = graph.lay_out(Report(jobs=[JobProgress(name=name, needs=each) for name, each in needs.items()])).nodes

    assert a.x < b.x < c.x and a.y != b.y
