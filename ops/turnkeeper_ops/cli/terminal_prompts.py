"""Asks at the terminal for what a run waits for."""

from __future__ import annotations

import select
import sys
from collections.abc import Callable

from turnkeeper import InvalidInput, Run
from turnkeeper.model import Request
from turnkeeper_ops.cli import options, output


class _Moot(Exception):
    """The request was answered elsewhere or timed out, or a message or a signal came."""


def ask(run: Run, request: Request, interrupted: Callable[[], bool]) -> None:
    """Returns without an answer if what was typed is none. The caller then asks again."""

    def line(prompt: str) -> str | None:
        print(prompt, end=" ", file=sys.stderr, flush=True)
        while not select.select([sys.stdin], [], [], 0.2)[0]:
            if interrupted() or request not in run.refresh().waiting_for:
                raise _Moot
        return typed.rstrip("\r\n") if (typed := sys.stdin.readline()) else None

    details = request.model_dump()
    for unread in output.pending(request):
        output.say(f"Not read yet: {unread}")
    try:
        if request.kind == "message":
            output.say(output.as_text(details.get("prompt") or "The agent waits for a message."))
            text = line(">")
            run.send(text, end=text is None, request=request.id)
            return
        if question := details.get("prompt"):
            output.say(question)
        if "step" not in details:
            output.say(f"{details['tool']} {output.as_text(details['args'])}")
        elif details["args"] != {}:
            output.say(output.as_text(details["args"]))
        if request.kind == "external":
            if (result := line("Its result, as JSON:")) is None:
                run.deny(request=request.id)
            else:
                run.supply(options.parse_json("The result", result), request=request.id)
            return
        choice = line("Approve? [y]es, [n]o:" if question else "Approve? [y]es, [n]o, [e]dit:")
        match "n" if choice is None else choice.strip().lower():
            case "y" | "yes":
                run.approve(request=request.id)
            case "e" | "edit":
                edited = options.parse_arguments("That", line("Arguments, as JSON:") or "")
                run.approve(request=request.id, args=edited)
            case "n" | "no":
                run.deny((choice and line("Reason:")) or None, request=request.id)
    except _Moot:
        output.say("")
    except InvalidInput as error:
        output.say(str(error))
