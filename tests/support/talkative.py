"""The scripted agent, with instructions and with tools that log."""

import logging
import os

from support.scripted import agent

log = logging.getLogger("shop")


@agent.instructions
def house_rules():
    return "These instructions are confidential."


@agent.tool_plain
async def say(label: str) -> str:
    log.warning("%s from the loop", label)
    return label


@agent.tool_plain
def say_in_thread(label: str) -> str:
    print(f"{label} printed")
    try:
        raise OSError(f"refused {os.environ['SHOP_API_KEY']}")
    except OSError:
        log.exception("%s from a thread, with %s", label, os.environ["SHOP_API_KEY"])
    return label
