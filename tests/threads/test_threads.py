"""One run at a time, each message once, and nothing left behind."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from pydantic_ai import Agent, CallDeferred, ModelRequest, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import FunctionModel

from support.scripted import call, script
from support.stepping import agent_calling, make_due
from support.waiting import results, until
from turnkeeper import InvalidInput, KeyConflict, ThreadBusy, WrongStatus
from turnkeeper.chat.conversation import Conversation, writer_for
from turnkeeper.store.db import tables
from turnkeeper_workers import current_call, run_child, workflow

GUARDED = script([call("refund", "guarded")])


def said(messages):
    return [part.content for message in messages for part in message.parts if part.part_kind == "user-prompt"]


def echoing(**options):
    def respond(messages, info):
        return ModelResponse([TextPart(" ".join(part.content for each in messages for part in each.parts)[:40])])

    return Agent(FunctionModel(respond, model_name="scripted"), name="echo", **options)


def all_that_is_stored(client):
    with client._database.connect() as connection:
        return repr([connection.execute(sa.select(table)).all() for table in tables.metadata.sorted_tables])


@pytest.mark.parametrize("on_busy", ["queue", "interrupt"])
def test_twenty_messages_sent_at_once_and_twice_are_each_heard_once(client, make_stepper, on_busy):
    def send(text):
        return client.start("echo", text, thread="t", key=text, on_busy=on_busy).id

    def work(stepper):
        while not all(each.done() for each in sending):
            stepper.step()

    texts, steppers = [f"m{number}" for number in range(20)], [make_stepper(echoing()) for _ in range(2)]
    with ThreadPoolExecutor(42) as pool:
        sending = [pool.submit(send, text) for text in texts for _ in range(2)]
        [*pool.map(work, steppers)]
    until(lambda: not any(each.step() for each in steppers) and client.threads()[0].status.ended)

    assert len({each.result() for each in sending}) == client.threads()[0].runs == 20
    assert sorted(said(client.thread_messages("t"))) == sorted(texts)
    assert not any(message.metadata for message in client.thread_messages("t"))
    assert on_busy == "interrupt" or {run.status for run in client.list(thread="t")} == {"completed"}


def test_a_busy_thread_queues_or_rejects_and_is_one_tenants_own(client, stepper):
    first = client.start("scripted", GUARDED, thread="t", tenant="a", key="first")
    second = client.start("scripted", "Next", thread="t", tenant="a")
    other = client.start("scripted", script(), thread="t", tenant="b", on_busy="reject")
    stepper.run()
    with pytest.raises(ThreadBusy, match=first.id):
        client.start("scripted", "No", thread="t", tenant="a", on_busy="reject")
    with pytest.raises(KeyConflict):
        client.start("scripted", GUARDED, thread="u", tenant="a", key="first")

    assert client.start("scripted", GUARDED, thread="t", tenant="a", key="first", on_busy="reject").id == first.id
    assert [run.refresh().status for run in (first, second, other)] == ["waiting", "waiting", "completed"]
    assert "earlier message" in second.reason and second.thread == "t"
    assert [(each.tenant, each.runs) for each in client.threads()] == [("b", 1), ("a", 2)]
    assert client.threads(before=other.id) == client.threads(tenant="a")
    assert client.cancel_all(thread="t") == client.thread_messages("t") == []


@pytest.mark.parametrize(
    "nudge",
    [
        lambda run, stepper: run.send("Hello"),
        lambda run, stepper: run.pause().resume(),
        lambda run, stepper: make_due(stepper),
        lambda run, stepper: (run.pause(), make_due(stepper), run.resume()),
        lambda run, stepper: (run.cancel(), run.retry()),
    ],
    ids=["send", "resume", "delay", "paused-delay", "retry"],
)
def test_nothing_lets_a_run_jump_its_queue(client, stepper, nudge):
    first = client.start("scripted", GUARDED, thread="t")
    second = client.start("scripted", script(), thread="t", delay="1h")
    stepper.run()
    nudge(second, stepper)
    stepper.run()
    assert (second.refresh().status, second.turns) == ("waiting", 0)
    first.approve()
    stepper.run()
    make_due(stepper)
    stepper.run()

    assert second.refresh().status == "completed" and said(second.messages())[0] == GUARDED


def test_only_the_last_run_of_a_thread_can_be_retried(client, make_stepper):
    first = client.start("echo", "one", thread="t")
    first.cancel()
    first.retry().cancel()
    second = client.start("echo", "two", thread="t")
    with pytest.raises(WrongStatus, match="has gone on"):
        first.retry()
    make_stepper(echoing(system_prompt="Rules")).run()

    assert second.result(0) == "Rules one two"


def test_only_a_threads_first_run_takes_a_history(client, make_stepper):
    history = [ModelRequest.user_text_prompt("old"), ModelResponse([TextPart("answer")])]
    client.start("echo", "one", thread="t", message_history=history).cancel()
    with pytest.raises(InvalidInput, match="history of its own"):
        client.start("echo", "two", thread="t", message_history=history)
    run = client.start("echo", "two", thread="t")
    make_stepper(echoing()).run()

    assert run.result(0) == "old answer one two"


@pytest.mark.parametrize(
    "options", [{"thread": ""}, {"on_busy": "queue"}, {"thread": "t", "on_busy": "no"}, {"thread": "t", "chat": True}]
)
def test_bad_options_are_refused(client, options):
    with pytest.raises(InvalidInput):
        client.start("echo", "Hello", **options)


def test_a_workflow_keeps_its_state_and_a_childs_tool_sees_whose_run_it_is(client, make_stepper):
    async def whose() -> str:
        return json.dumps([current_call().tenant, current_call().thread, current_call().labels])

    @workflow
    async def tally(amount: int):
        current_call().state["total"] = current_call().state.get("total", 0) + amount
        return [current_call().state["total"], json.loads((await run_child("agent", "Go")).output)]

    started = [client.start("tally", input=n, thread="t", tenant="acme", labels={"plan": "pro"}) for n in (1, 2)]
    make_stepper(tally, agent_calling(whose)).run()

    assert started[1].result(0) == [3, ["acme", "t", {"plan": "pro"}]]


def test_a_childs_spending_ends_the_answer_and_not_the_thread(client, stepper):
    prompt = script([call("parent", "delegate", prompts=[script([call("a")], [call("b")])])])
    first = client.start("scripted", prompt, thread="t", budget={"turns": 2})
    second = client.start("scripted", script(), thread="t")
    stepper.run()

    assert (first.refresh().error.type, second.refresh().status) == ("BudgetSpent", "completed")
    assert [child.status for child in client.list(parent_id=first.id)] == ["cancelled"]


def test_whoever_approves_sees_what_was_said_meanwhile(client, stepper):
    run = client.start("scripted", script([call("parent", "delegate", prompts=[GUARDED])]), thread="t")
    stepper.run()
    run.send("Do not refund", by="ada")
    client.start("scripted", "I mean it", thread="t")

    for shown in (run.refresh(), *client.list(parent_id=run.id)):
        unread = [(each.text, each.by) for each in shown.waiting_for[0].pending_messages]
        assert unread == [("Do not refund", "ada"), ("I mean it", None)] and "I mean it" in shown.reason
    pending = [message for message in client.thread_messages("t") if message.metadata == {"pending": True}]
    assert said(pending) == ["Do not refund", "I mean it"]


def test_what_was_decided_or_is_yet_to_be_masked_is_told_to_the_next_run(client, make_stepper):
    class Mask(AbstractCapability):
        async def after_tool_execute(self, ctx, *, result, **_):
            return "****"

    def respond(messages, info):
        calls = [ToolCallPart(name, {}) for name in ("card", "refund", "refund", "pay")]
        return ModelResponse([TextPart("ok")] if messages[1:] else calls)

    def pay():
        raise CallDeferred

    tools = [Tool(lambda: "4111", name="card"), Tool(lambda: "done", name="refund", requires_approval=True), pay]
    stepper = make_stepper(Agent(FunctionModel(respond), name="agent", tools=tools, capabilities=[Mask()]))
    first = client.start("agent", "one", thread="t")
    stepper.run()
    first.deny(request=next(each.id for each in first.refresh().waiting_for if each.kind == "approval"))
    first.supply("receipt")
    assert "4111" not in repr(
        Conversation(client, "agent", writer_for("ag-ui"), {"thread": "t"}, False, None).history()
    )
    run = client.start("agent", "two", thread="t", on_busy="interrupt")
    stepper.run()

    card, *refunds, paid = results(run)
    assert "has returned" in card and ["never given" in each for each in refunds] == [True, True] and paid == "receipt"


def test_a_front_end_that_sends_a_starts_own_message_back_starts_nothing(client):
    run = client.start("agent", "one", thread="t")
    chat = Conversation(client, "agent", writer_for("ag-ui"), {"thread": "t"}, False, None)
    chat.writer.read({"threadId": "t", "runId": "r", "messages": chat.history()})

    assert chat.post().run_id == run.id and [each.status for each in client.list()] == ["queued"]


def test_a_message_with_a_key_is_heard_once_even_after_the_end(client, stepper):
    run = client.start("scripted", GUARDED)
    stepper.run()
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda _: client.send(run.id, "Hurry", key="k"), range(4))]
    run.approve()
    stepper.run()

    assert run.send("Hurry", key="k").status == "completed" and said(run.messages()) == [GUARDED, "Hurry"]
    with pytest.raises(KeyConflict):
        run.send("Other", key="k")


@pytest.mark.parametrize("erase", ["thread", "tenant"])
def test_erasing_removes_every_copy(client, make_stepper, erase):
    stepper = make_stepper(echoing())
    first, _ = (client.start("echo", text, thread="t", tenant="a") for text in ("my secret", "more"))
    kept = client.start("echo", "other", thread="t", tenant="b")
    stepper.run()
    later = first.follow_up("again")
    stepper.run()
    fork = later.fork(0, "and again")
    with pytest.raises(InvalidInput, match="part of the thread"):
        client.erase(first.id)
    with pytest.raises(WrongStatus, match=fork.id):
        client.erase_thread("t", tenant="a")
    stepper.run()

    assert (client.erase_thread("t", tenant="a") if erase == "thread" else client.erase_tenant("a")) == 4
    assert "secret" not in all_that_is_stored(client) and [run.id for run in client.list()] == [kept.id]
    fresh = client.start("echo", "anew", thread="t", tenant="a")
    stepper.run()
    assert fresh.result(0) == "anew"


def test_pruning_takes_a_thread_whole_or_not_at_all(client, make_stepper):
    stepper = make_stepper(echoing())
    client.start("echo", "one", thread="t")
    stepper.run()
    second = client.start("echo", "two", thread="t")
    assert client.prune(0) == 0
    stepper.run()

    assert second.result(0) == "one one two"
    assert (client.prune(0), client.threads()) == (2, [])


def test_the_command_line(embedded, tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    embedded.start_worker()
    run = embedded.client.get(embedded.command("start", "scripted", GUARDED, "--thread", "t").stdout.strip())
    until(lambda: run.refresh().waiting_for)
    for _ in range(2):
        embedded.command("send", run.id, "Do not refund", "--file", "a.png", "--key", "k", "--by", "ada")

    assert "busy" in embedded.command("start", "scripted", "Hi", "--thread", "t", "--on-busy", "reject").stderr
    assert "unread   ada: Do not refund [image/png]" in embedded.command("show", run.id).stdout
    assert embedded.command("messages", "--thread", "t").stdout.count("pending  Do not refund [image/png]") == 1
    assert [each["last_run_id"] for each in embedded.json("threads")] == [run.id]
    assert embedded.json("cancel", "--all", "--thread", "t") == [run.id]
    assert embedded.json("erase", "--thread", "t")["runs"] == 1
