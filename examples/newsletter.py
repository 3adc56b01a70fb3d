"""A LangGraph graph with parallel nodes and an interrupt. Nothing in it knows of Turnkeeper.

turnkeeper run examples/newsletter.py --input '{"topics": ["Redis", "Valkey"]}'
"""

import operator
from typing import Annotated, TypedDict

from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

scripted_model = FakeListChatModel(responses=["Nothing new, says the scripted model."], disable_streaming=True)


class Issue(TypedDict):
    topics: list[str]
    sections: Annotated[list[str], operator.add]
    published: bool


def write(topic: str) -> dict:
    return {"sections": [f"{topic}: {scripted_model.invoke(f'What is new in {topic}?').text}"]}


def review(issue: Issue) -> dict:
    return {"published": interrupt({"question": "Publish? true or false", "sections": issue["sections"]})}


builder = StateGraph(Issue).add_node(write).add_node(review).add_edge("write", "review")
builder.add_conditional_edges(START, lambda issue: [Send("write", topic) for topic in issue["topics"]])
newsletter = builder.compile(name="newsletter")
