"""The scripted model and tools of `support.scripted`, for any framework's real client.

As a worker's SOURCE, `support.framework_agent` is an agent of the framework FRAMEWORK on the server OPENAI_BASE_URL.
"""

import json

from support import scripted
from support.probe import Probe
from support.provider import completion, halting


def respond(body):
    """The latest prompt that is a script counts. A turn's `model(text=...)` is its answer, and "done" the default.

    With `halt=GATE`, its stream waits after two letters.
    """
    probe, messages = Probe(), body["messages"]
    said = [(place, text_of(each)) for place, each in enumerate(messages) if each["role"] == "user"]
    start, plan = [(place, json.loads(text)) for place, text in said if text.startswith('{"turns"')][-1]
    number = 1 + sum(each["role"] == "assistant" for each in messages[start:])
    label, results = f"{plan['name']}{number}", [text_of(each) for each in messages if each["role"] == "tool"]
    sent = {name: body.get(name) for name in ("model", "messages", "tools", "response_format")}
    probe.note("request", label, results=results, said=[text for _, text in said[1:]], sent=sent)
    turn = plan["turns"][number - 1] if number <= len(plan["turns"]) else []
    behaviour = next((each["model"] for each in turn if "model" in each), {})
    probe.pass_gate(behaviour.get("gate"))
    if "status" in behaviour and probe.requests[label] <= behaviour.get("times", 1):
        return behaviour["status"], behaviour.get("headers", {}), behaviour.get("body", {"error": {"message": "No"}})
    functions = [{"name": it["tool"], "arguments": json.dumps(it["arguments"])} for it in turn if "tool" in it]
    calls = [
        {"id": f"call_{start}_{number}_{at}", "type": "function", "function": it} for at, it in enumerate(functions)
    ]
    reply = {"tool_calls": calls} if calls else {"content": behaviour.get("text", "done")}
    whole = completion({"role": "assistant", **reply}, body["model"])
    return halting(whole[2], lambda: probe.pass_gate(behaviour["halt"])) if "halt" in behaviour else whole


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def named(name):
    async def tool(label: str, gate: str | None = None, seconds: float = 0) -> str:
        """Do the work."""
        return await scripted.work(label, gate, seconds)

    tool.__name__ = name
    return tool


def work_in_thread(label: str, gate: str | None = None, seconds: float = 0) -> str:
    """Do the work in a thread."""
    return scripted.work_in_thread(label, gate, seconds)


async def count(label: str) -> str:
    """Count in the run's state."""
    return str(await scripted.count(label))


async def nap(label: str, seconds: float) -> str:
    """Sleep."""
    return await scripted.nap(label, seconds)


async def delegate(label: str, prompt: str, to: str) -> str:
    """Have another agent do it."""
    return json.dumps(await scripted.delegate(label, [prompt], to))


TOOLS = [*map(named, ("work", "guarded", "charge")), work_in_thread, count, nap, delegate]
MARKS = {"guarded": ["guarded"], "unsafe": ["charge"]}
