"""The workflow of `steps.py`, on Turnkeeper."""

from turnkeeper_workers import step, workflow

from scripted import NAME
from scripted.steps import read_pages


@workflow(name=NAME)
async def agent(prompt: str) -> str:
    return await read_pages(step, prompt)
