"""The API as an application uses it."""

import json
import socket
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import yaml

from support.repos import SCRIPTED
from support.scripted import call, script
from support.stepping import in_background
from support.waiting import results, until
from turnkeeper import waiting
from turnkeeper.store.db import schema
from turnkeeper_ops.web import following

SQLITE = pytest.mark.parametrize("settings", ["embedded"], indirect=True)
POSTGRESQL = pytest.mark.parametrize("settings", ["fleet"], indirect=True)
JSON = {"Content-Type": "application/json"}


def start(api, *turns, **options):
    answer = api.post("/v1/runs", json={"name": "scripted", "prompt": script(*turns), **options})
    assert answer.status_code == 201, answer.text
    return f"/v1/runs/{answer.json()['id']}"


def received(lines):
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


@POSTGRESQL
def test_an_application_starts_a_run_answers_it_and_reads_its_result(site, stepper):
    api = site.api("read", "start", "approve", name="shop")
    calls = [call("pay", "guarded"), call("ship", "guarded"), call("ticket", "outside")]
    run = start(api, calls, labels={"team": "a"}, budget={"turns": 1})
    stepper.run()

    [asking] = api.get("/v1/inbox").json()["items"]
    requests = {each["args"]["label"]: each["id"] for each in asking["waiting_for"]}
    api.post(f"{run}/approve", json={"request": requests["pay"], "args": {"label": "pay less"}}).raise_for_status()
    api.post(f"{run}/deny", json={"request": requests["ship"], "reason": "Not yet"}).raise_for_status()
    api.post(f"{run}/supply", json={"result": "T-1"}).raise_for_status()
    assert api.post(f"{run}/approve").json()["error"]["type"] == "wrong_status"
    stepper.run()
    assert api.get(run).json()["status"] == "blocked"
    api.post(f"{run}/resume", json={"budget": {"turns": None}}).raise_for_status()
    with in_background(lambda: api.get(run, params={"wait": 60}).json()) as waited:
        until(lambda: site.service._followers, "the wait")
        stepper.run()

    assert waited.result()["output"] == "done"
    assert set(results(site.client.get(asking["id"]))) == {"pay less ok", "Not yet", "T-1"}
    events = api.get(f"{run}/events").json()["items"]
    assert {event["data"]["by"] for event in events if event["type"] == "request.answered"} == {"shop"}
    history = api.get(f"{run}/messages").json()["items"]
    followers = [
        api.post(f"{run}/follow-up", json={"prompt": "More"}),
        api.post(f"{run}/fork", json={"turn": 1}),
        api.post("/v1/runs", json={"name": "scripted", "prompt": "More", "message_history": history}),
    ]
    stepper.run()
    assert [site.client.get(each.json()["id"]).output for each in followers] == ["done"] * 3


@SQLITE
def test_runs_and_limits_are_steered(site, stepper, probe):
    api = site.api()
    run = start(api)

    assert api.post(f"{run}/pause").json()["status"] == "paused"
    assert api.post(f"{run}/resume").json()["status"] == "queued"
    assert api.post(f"{run}/cancel").json() == {"ids": [run[-36:]]}
    assert api.post("/v1/bulk/retry", json={"status": "cancelled"}).json() == {"ids": [run[-36:]]}
    assert [api.post("/v1/bulk/cancel", json=body).status_code for body in ({}, {"parent_id": ""})] == [422, 422]
    api.post(f"{run}/send", json={"text": "Be brief"}).raise_for_status()
    assert api.put("/v1/limits/model:hub:org/name", json={"rate": "5/s"}).json()["items"][0]["rate"] == "5/s"
    assert api.put("/v1/limits/model:hub:org/name", json={}).json() == {"items": []}
    stepper.run()
    assert probe.notes("request")[-1]["said"] == ["Be brief"]


def test_a_key_gives_one_run_and_cursors_page_through_all(site):
    api, key = site.api(), {"Idempotency-Key": "order-42"}

    first, again = (api.post("/v1/runs", json={"name": "a", "prompt": "x"}, headers=key) for _ in range(2))
    other = api.post("/v1/runs", json={"name": "a", "prompt": "y"}, headers=key)
    assert (again.status_code, again.json()["id"]) == (201, first.json()["id"])
    assert (other.status_code, other.json()["error"]["type"]) == (409, "key_conflict")

    wanted = {site.client.start("b", labels={"x": "a=b"}).id for _ in range(4)}
    query = {"label": "x=a=b", "limit": 2}
    one = api.get("/v1/runs", params=query).json()
    site.client.start("b", labels={"x": "a=b"})
    two = api.get("/v1/runs", params=query | {"cursor": one["next_cursor"]}).json()
    assert {run["id"] for run in one["items"] + two["items"]} == wanted
    assert two["next_cursor"] is None


def test_the_inbox_lists_each_cause_once_and_in_pages(site, stepper):
    api, asking = site.api(), script([call("pay", "guarded")])
    parent = site.client.start("scripted", script([call("ask", "delegate", prompts=[asking])]))
    poor = site.client.start("scripted", script([call("ask", "delegate", prompts=[asking] * 2)]), budget={"turns": 1})
    site.client.start("scripted", script([call("later", "nap", seconds=3600)]))
    stepper.run()

    one = api.get("/v1/inbox", params={"limit": 1}).json()
    two = api.get("/v1/inbox", params={"limit": 1, "cursor": one["next_cursor"]}).json()

    [child] = site.client.list(parent_id=parent.id)
    assert [run["id"] for run in one["items"] + two["items"]] == [poor.id, child.id]
    assert two["next_cursor"] is None
    assert site.visitor().get(f"/runs/{poor.id}").text.count("Raise and resume") == 1


def test_a_stream_is_live_and_resumes_from_the_last_event_id(site, stepper):
    api = site.api()
    run = start(api, [call("pay", "guarded")])
    with api.stream("GET", f"{run}/events/stream") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        stepper.run()
        seen = []
        for line in stream.iter_lines():
            seen.append(line)
            if "request.opened" in line:
                break
    last = [line.removeprefix("id: ") for line in seen if line.startswith("id: ")][-1]

    with api.stream("GET", f"{run}/events/stream?after=0", headers={"Last-Event-ID": last}) as stream:
        api.post(f"{run}/approve")
        stepper.run()
        seen += stream.iter_lines()

    events = api.get(f"{run}/events").json()["items"]
    assert received(seen) == events
    assert api.get(f"{run}/events", params={"cursor": 1, "limit": 2}).json() == {
        "items": events[1:3],
        "next_cursor": "3",
    }
    assert api.get(f"{run}/events/stream", headers={"Last-Event-ID": str(len(events))}).status_code == 204


@SQLITE
def test_a_stream_misses_no_change_that_comes_just_after_its_first_page(site, monkeypatch):
    def then_cancel(reader):
        first = page(reader)
        monkeypatch.setattr(waiting.Reader, "page", page)
        with site.service.client._changes.subscribed(reader.run_id, lambda: told.append(True)):
            site.client.cancel(reader.run_id)
            until(lambda: told, "the notification to pass")
        return first

    api, page, told = site.api(), waiting.Reader.page, []
    run = start(api)
    monkeypatch.setattr(waiting, "LOOK_AGAIN_SECONDS", 3600)
    monkeypatch.setattr(waiting.Reader, "page", then_cancel)
    with api.stream("GET", f"{run}/events/stream") as stream:
        assert received(stream.iter_lines())[-1]["type"] == "run.cancelled"


@POSTGRESQL
def test_followers_hold_no_thread_or_connection_and_are_forgotten_when_they_leave(site):
    api = site.api()
    run, threads = start(api), threading.active_count()

    with ExitStack() as streams:
        followers = [streams.enter_context(api.stream("GET", f"{run}/events/stream")).iter_lines() for _ in range(60)]
        for lines in followers:
            assert "run.created" in next(line for line in lines if line.startswith("data"))
        until(lambda: site.database.engine.pool.checkedout() == 0, "the connections to be returned")
        assert threading.active_count() - threads < 45
        assert api.get(run).status_code == 200

    until(lambda: not site.service._followers, "the followers to be forgotten")


@SQLITE
def test_a_stream_ends_when_its_token_is_revoked(site, monkeypatch):
    monkeypatch.setattr(following, "RECHECK_SECONDS", 0)
    api = site.api()
    run = start(api)

    with api.stream("GET", f"{run}/events/stream") as stream:
        lines = stream.iter_lines()
        assert "run.created" in next(line for line in lines if line.startswith("data"))
        site.revoke_all()
        site.client.pause(run[-36:])
        rest = received(lines)

    assert [event["type"] for event in rest] in ([], ["run.paused"])
    assert site.client.get(run[-36:]).status == "paused"


@SQLITE
def test_an_admin_sends_a_plan_and_reads_its_logs_diff_and_evidence(site, yard, repo):
    api = site.api()
    stages = [{"name": "build", "agent": "sh", "prompt": "echo {input} | tee NOTES"}]
    plan = {
        "version": 1,
        "repos": {"r": {"url": repo.url}},
        "agents": {"sh": SCRIPTED},
        "jobs": {"fix": {"stages": stages}},
    }
    yard.allow(repo.url)

    broken = api.post("/v1/plans", json={"plan": "version: 1\njobz: {}"})
    started = api.post("/v1/plans", json={"plan": yaml.safe_dump(plan), "input": "hello"}).json()
    run = f"/v1/runs/{yard.finish(site.client.get(started['id'])).id}"

    assert 'Did you mean "jobs"' in broken.json()["error"]["message"]
    assert api.get(f"{run}/logs", params={"follow": True}).text.endswith("hello\n")
    assert "+hello" in api.get(f"{run}/diffs").json()["items"][0]["diff"]
    assert api.get(f"{run}/report").json()["jobs"][0]["evidence"][0]["passed"]
    assert "only an agent's or a workflow's run" in api.post(f"{run}/fork", json={"turn": 0}).text
    job = yard.finish(site.client.get(api.post(f"{run}/merge").json()["id"]))
    assert (job.output["by_hand"], repo.read("NOTES")) == ("ada", "hello")
    driver = api.post("/v1/drivers", json={"repo": repo.url}).json()
    attached = api.post("/v1/plans", json={"plan": plan | {"repos": None}, "parent_id": driver["id"]}).json()
    assert attached["parent_id"] == driver["id"]


@POSTGRESQL
def test_bad_input_is_told_its_cause(site):
    api, huge = site.api(), "9" * 400
    run = start(api)
    bodies = {
        '{"name": "a"': "cannot be read",
        '{"name": "a", "deps": NaN}': "finite numbers",
        '{"name": "a", "prompt": "\\ud800"}': "surrogate",
        '{"name": "a", "deps": ' + "[" * 150 + "]" * 150 + "}": "100 levels",
        "[" * 100_000: "100 levels",
        '{"name": "a\\u0000"}': "cannot be an agent's name",
        '{"name": "a", "tenant": "\\u0000"}': "printable",
        '{"name": "a", "promt": "x"}': "body.promt: There is no such field",
        '{"name": "a", "key": "x"}': "Idempotency-Key",
        '{"name": "a", "delay": 1e999}': "delay",
        '{"name": "a", "deadline": "0001-01-01T00:00+23:00"}': "deadline",
        '{"name": "a", "delay": "9999-12-31T23:59-23:00"}': "delay",
        f'{{"name": "a", "budget": {{"usd": {huge}}}}}': "usd",
        '{"name": "a", "prompt": [{"kind": "nothing"}]}': "The prompt is not valid",
        '{"name": "a", "message_history": [{}]}': "message_history is not valid",
    }
    for body, cause in bodies.items():
        refused = api.post("/v1/runs", content=body, headers=JSON)
        assert (refused.status_code, cause in refused.text) == (422, True), (body[:80], refused.text)
    for path in ("/v1/runs?name=%00", "/v1/runs?label=x", f"/v1/runs?since={huge}", f"{run}/events?cursor={huge}"):
        assert api.get(path).status_code == 422, path
    assert api.get("/v1/runs/%00%ff").status_code == 404
    assert api.post("/v1/runs", data={"name": "a"}).status_code == 415
    assert len(api.get("/v1/runs").json()["items"]) == 1
    assert api.post("/v1/runs", json={"name": "a", "prompt": "NUL \0 is text"}).status_code == 201


@SQLITE
def test_null_for_edited_arguments_approves_nothing(site, stepper):
    api, visitor = site.api(), site.visitor()
    run = site.client.start("scripted", script([call("pay", "guarded")]))
    stepper.run()

    by_api = api.post(f"/v1/runs/{run.id}/approve", json={"args": None})
    by_form = visitor.post(f"/runs/{run.id}/approve", data={"csrf": visitor.csrf, "edited": "1", "args": "null"})

    assert (by_api.status_code, by_form.status_code, run.refresh().status) == (422, 422, "waiting")
    assert "body.args" in by_api.text
    api.post(f"/v1/runs/{run.id}/approve", json={}).raise_for_status()
    stepper.run()
    assert results(run) == ["pay ok"]


def test_a_body_is_cut_off_at_the_limit_whether_or_not_it_declares_its_length(make_site, embedded_settings):
    site = make_site(embedded_settings, max_body_bytes=1000)
    api, body = site.api(), json.dumps({"name": "a", "prompt": "x" * 1000}).encode()

    assert api.post("/v1/runs", content=body, headers=JSON).status_code == 413
    assert api.post("/v1/runs", content=iter([body[:600], body[600:]]), headers=JSON).status_code == 413
    assert site.stranger().post("/login", content=iter([b"x" * 20_000])).status_code == 413
    with socket.create_connection(("127.0.0.1", urlsplit(site.url).port), timeout=30) as raw:
        raw.sendall(b"POST /v1/runs HTTP/1.1\r\nHost: here\r\nContent-Length: 900\r\n\r\n")
        assert raw.recv(12) == b"HTTP/1.1 401"
    assert site.client.list() == []


def test_it_is_ready_only_while_the_database_answers_with_this_schema(make_site, fleet_settings, postgres, monkeypatch):
    site = make_site(fleet_settings)
    api = site.api()
    assert api.get("/ready").json() == {"ok": True}

    with monkeypatch.context() as patch:
        patch.setattr(schema, "HEAD", schema.HEAD + 1)
        assert "migrate" in api.get("/ready").json()["error"]["message"]

    name = site.database.engine.url.database
    postgres.execute(f'DROP DATABASE "{name}" WITH (FORCE)')
    answers = [api.get(path) for path in ("/health", "/ready", "/v1/runs")]
    assert [each.status_code for each in answers] == [200, 503, 503]
    assert [api.head(path).status_code for path in ("/health", "/ready")] == [200, 503]
    assert not any(name in each.text for each in answers)


def test_runs_are_erased_and_pruned(site, stepper):
    api = site.api()
    one, *_ = (api.post("/v1/runs", json={"name": "scripted", "prompt": script(), "tenant": it}).json() for it in "abc")
    assert api.delete(f"/v1/runs/{one['id']}").status_code == 409
    stepper.run()

    deleted = [
        api.delete(f"/v1/runs/{one['id']}"),
        api.delete("/v1/tenants/b"),
        api.post("/v1/prune", json={"older_than": 0}),
    ]

    assert ([each.json() for each in deleted], site.client.list()) == ([{"runs": 1}] * 3, [])


def test_a_start_joins_its_callers_trace(site):
    trace = "0af7651916cd43dd8448eb211c80319c"
    site.api().post("/v1/runs", json={"name": "scripted"}, headers={"traceparent": f"00-{trace}-b7ad6b7169203331-01"})

    with site.database.connect() as connection:
        assert trace in connection.exec_driver_sql("SELECT trace FROM turnkeeper_runs").scalar()


@pytest.mark.parametrize("settings", ["embedded"], indirect=True)
def test_usage_is_the_same_in_the_client_the_api_the_command_line_and_the_page(site, stepper, embedded):
    for tenant in ("acme", "globex"):
        site.client.start("scripted", script(), tenant=tenant)
    stepper.run()
    rows = [row.model_dump(mode="json") for row in site.client.usage(["tenant", "model"])]

    assert (
        site.api().get("/v1/usage?by=tenant&by=model").json()["items"]
        == rows
        == embedded.json("usage", "--by", "tenant,model")
    )
    assert site.api(tenant="acme").get("/v1/usage?by=tenant&by=model").json()["items"] == rows[:1]
    assert embedded.command("usage", "--by", "agent").stdout.split()[-6:] == [
        "scripted",
        "2",
        "2",
        "200",
        "20",
        "unknown",
    ]
    page = site.visitor(tenant="acme").get("/usage?by=model").text
    assert ("Spend</span><b>unknown<" in page, "Tokens</span><b>110<" in page) == (True, True)
