"""The routes for stock chat front ends. Here a thread's name is the front end's own id of its chat."""

from typing import Annotated, Any

from fastapi import Body, Response
from fastapi.responses import StreamingResponse

from turnkeeper.chat.conversation import Conversation, Protocol, writer_for
from turnkeeper.starts import OnBusy
from turnkeeper.store.fleet.tokens import Scope
from turnkeeper_ops.web import following
from turnkeeper_ops.web.api import guard, shapes
from turnkeeper_ops.web.api.threads import Tenant
from turnkeeper_ops.web.caller import Caller, Reader, Starter

router = guard.router("Chat")

_STREAMS: Any = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {"text/event-stream": {}}}, 204: {"description": "No answer is in flight."}},
}


@router.post("/chat/{protocol}/{name}", **_STREAMS)
def post_to_chat(
    caller: Starter,
    protocol: Protocol,
    name: str,
    body: Annotated[dict[str, Any], Body(description="As the protocol's client sends it.")],
    tenant: Tenant = None,
    on_busy: OnBusy = "interrupt",
) -> Response:
    """Start an answer to the last message, or take approvals, and stream the answer. It needs `read` too."""
    caller.require(Scope.READ)
    conversation = _conversation(caller, protocol, name, None, tenant)
    conversation.writer.read(body)
    posted = conversation.writer.posted
    conversation.options |= {"thread": posted.thread, "deps": posted.deps, "on_busy": on_busy}
    return following.chat(caller, conversation.post())


@router.get("/chat/{protocol}/{name}/{thread}")
def list_chat_messages(
    caller: Reader, protocol: Protocol, name: str, thread: str, tenant: Tenant = None
) -> list[dict[str, Any]]:
    """The thread's last messages, in the form of the protocol's client."""
    return _conversation(caller, protocol, name, thread, tenant).history()


@router.get("/chat/{protocol}/{name}/{thread}/stream", **_STREAMS)
def resume_chat(caller: Reader, protocol: Protocol, name: str, thread: str, tenant: Tenant = None) -> Response:
    """Stream the answer in flight from its start."""
    return following.chat(caller, _conversation(caller, protocol, name, thread, tenant).resume())


@router.delete("/chat/{protocol}/{name}/{thread}")
def stop_chat(caller: Starter, protocol: Protocol, name: str, thread: str, tenant: Tenant = None) -> shapes.Ids:
    """Cancel the answer in flight, and those that wait behind it."""
    return shapes.Ids(ids=_conversation(caller, protocol, name, thread, tenant).stop())


def _conversation(caller: Caller, protocol: str, name: str, thread: str | None, tenant: str | None) -> Conversation:
    options: Any = {"thread": thread, "tenant": caller.tenant(tenant)}
    may_approve = caller.token.allows(Scope.APPROVE)
    return Conversation(caller.client, name, writer_for(protocol), options, may_approve, caller.token.name)
