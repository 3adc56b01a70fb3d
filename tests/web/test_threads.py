"""Threads and late messages, in the API and the dashboard."""

import pytest

from support.scripted import call, script

pytestmark = pytest.mark.parametrize("settings", ["fleet"], indirect=True)
GUARDED = script([call("refund", "guarded")])


def test_a_thread_is_its_tenants_own(site):
    ours, theirs, start = site.api(tenant="acme"), site.api(tenant="globex"), {"name": "scripted", "prompt": "Secret"}
    for name in ("a", "b/c"):
        run = ours.post("/v1/runs", json=start | {"thread": name}).json()
    busy = ours.post("/v1/runs", json=start | {"thread": "a", "on_busy": "reject"})
    first = ours.get("/v1/threads?limit=1").json()
    second = ours.get(f"/v1/threads?cursor={first['next_cursor']}").json()

    assert (busy.status_code, busy.json()["error"]["type"]) == (409, "thread_busy")
    assert [each["name"] for each in first["items"] + second["items"]] == ["b/c", "a"]
    assert [each["id"] for each in ours.get("/v1/runs?thread=b/c").json()["items"]] == [run["id"]]
    for path in ("/v1/threads/a/messages", "/v1/chat/ag-ui/scripted/a", "/v1/chat/vercel-ai-7/scripted/a"):
        assert "Secret" in ours.get(path).text and "Secret" not in theirs.get(path).text
        assert theirs.get(f"{path}?tenant=acme").status_code == 403
    assert theirs.get("/v1/threads").json()["items"] == theirs.delete("/v1/chat/ag-ui/scripted/a").json()["ids"] == []
    assert theirs.delete("/v1/threads/a").json() == {"runs": 0}
    assert (
        len(ours.delete("/v1/chat/ag-ui/scripted/a").json()["ids"]) == ours.delete("/v1/threads/a").json()["runs"] == 1
    )


def test_a_late_message_is_shown_once_beside_the_request(site, stepper):
    run, api, visitor = site.client.start("scripted", GUARDED), site.api("read", "start"), site.visitor()
    stepper.run()
    for _ in range(2):
        api.post(f"/v1/runs/{run.id}/send", json={"text": "<b>Do not</b>"}, headers={"Idempotency-Key": "k"})
    private = {"text": [{"kind": "image-url", "url": "s3://bucket/a.png"}]}

    assert api.post(f"/v1/runs/{run.id}/send", json=private).status_code == 403
    [request] = api.get("/v1/inbox").json()["items"][0]["waiting_for"]
    assert request["pending_messages"] == [{"run_id": run.id, "text": "<b>Do not</b>", "by": "ada"}]
    for path in ("/inbox", f"/runs/{run.id}"):
        assert "Not read yet, from ada:</b> &lt;b&gt;Do not&lt;/b&gt;" in visitor.get(path).text
    assert "User (pending)" in visitor.get(f"/runs/{run.id}?tab=conversation").text
