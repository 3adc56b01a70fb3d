"""A workflow with no model, for any engine: a step for each of a script's turns, one after another."""

from collections.abc import Awaitable, Callable

from script import Script, answer_to
from scripted import DEPS

TakeStep = Callable[[str, Callable[[int], Awaitable[str]], int], Awaitable[str]]
"""Takes a step's name, its function and its argument."""


async def fetch(page: int) -> str:
    return await DEPS.fetch(page)


async def answer(read: int) -> str:
    return answer_to(read)


async def read_pages(step: TakeStep, prompt: str) -> str:
    read = 0
    for page in range(1, Script.parse(prompt).turns):
        read += len(await step(f"page {page}", fetch, page))
    return await step("answer", answer, read)
