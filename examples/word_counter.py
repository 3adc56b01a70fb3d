"""An agent of the OpenAI Agents SDK. Nothing in it knows of Turnkeeper.

turnkeeper run examples/word_counter.py "How many words are in README.md?"
"""

from pathlib import Path

import scripted_openai
from agents import Agent, OpenAIChatCompletionsModel, function_tool, set_tracing_disabled

set_tracing_disabled(True)  # The model is scripted, so there is nothing to send to OpenAI.


@function_tool
def count_words(path: str) -> str:
    """Count the words in a text file."""
    return str(len(Path(path).read_text().split()))


counter = Agent(
    "counter", model=OpenAIChatCompletionsModel("scripted", scripted_openai.async_client()), tools=[count_words]
)
