"""Real tools that keep their own log. Each takes its part of the script as JSON.

A tool that waits starts from its top at each wake, so the effect that must not repeat comes after the wait.
"""

import asyncio
import json
import time
from contextlib import contextmanager

import turnkeeper_workers
from turnkeeper_workers import current_call, receive, run_child, sleep

from support.probe import Probe

from ..scripts import start_options
from ..words import answer_in, digest, new_token

GUARDED, UNSAFE = ["guarded"], ["unsafe", "guarded"]
log = Probe()


async def work(call: str) -> str:
    """Work on the event loop."""
    return await _work(call)


def work_in_thread(call: str) -> str:
    """Work in a thread."""
    with _logged(call) as (seconds, result):
        time.sleep(seconds)
    return result


async def unsafe(call: str) -> str:
    """Do what must not be done twice."""
    return await _work(call)


def guarded(call: str) -> str:
    """Do what a person has to approve."""
    return work_in_thread(call)


async def nap(call: str) -> str:
    """Sleep with no worker."""
    await sleep(5 * json.loads(call)["seconds"])
    return await _work(call)


async def listen(call: str) -> str:
    """Wait for a message, and tell it to the model."""
    message = await receive(json.loads(call)["label"])
    return f"{await _work(call)} {message}"


async def delegate(call: str) -> str:
    """Run children."""
    return await _work(call, await _answers_of_children(call))


async def publish(call: str) -> str:
    """Run children, and act on their answers if a person approves of those."""
    answers = await _answers_of_children(call)
    if await turnkeeper_workers.approval("Publish these?", details={"call": call, "answers": answers}):
        return await _work(call, answers)
    return decline(call)


def decline(call: str) -> str:
    """The result of a call that is not made."""
    log.note("finish", **_where(json.loads(call)), token=(token := new_token()))
    return f"result {token}"


TOOLS = [work, work_in_thread, unsafe, guarded, nap, listen, delegate, publish]


async def _answers_of_children(call):
    scripts = json.loads(call)["children"]
    children = await asyncio.gather(*(run_child(it["agent"], json.dumps(it), **start_options(it)) for it in scripts))
    return {script["label"]: answer_in(child.output) for script, child in zip(scripts, children, strict=True)}


async def _work(call, answers=None):
    with _logged(call, answers) as (seconds, result):
        await asyncio.sleep(seconds)
    return result


@contextmanager
def _logged(text, answers=None):
    call, token, key = json.loads(text), new_token(), current_call().idempotency_key
    given = {"args": digest(call, answers), "answers": answers or {}}
    log.note("start", **_where(call), tool=call["tool"], response=call["response"], key=key, **given)
    yield call["seconds"], f"result {token}"
    log.note("finish", **_where(call), token=token)


def _where(call):
    return {name: call[name] for name in ("label", "turn", "place")}
