"""Three agents, a sign-off, and a step that must not run twice. The models are scripted.

turnkeeper run examples/pipeline.py:publish --input '{"topic": "Durable agents"}'
"""

from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent
from scripted import calling

from turnkeeper_workers import approval, run_child, step, workflow

researcher = Agent(calling(), name="researcher", instructions="List the facts about this topic.")
writer = Agent(calling(), name="writer", instructions="Write a short post from these facts.")
editor = Agent(calling(), name="editor", instructions="Shorten this post.")


class Brief(BaseModel):
    topic: str


def post(text: str) -> str:
    with Path("blog.txt").open("a", encoding="utf-8") as blog:
        print(text, file=blog)
    return "Published in blog.txt"


@workflow
async def publish(brief: Brief) -> str:
    facts = await run_child(researcher, brief.topic, step="research")
    draft = await run_child(writer, facts.output, step="draft")
    final = await run_child(editor, draft.output, step="edit")
    if not await approval("Publish this?", details={"text": final.output}, step="sign-off"):
        return "Rejected"
    return await step("post", post, final.output, unsafe_to_repeat=True)
