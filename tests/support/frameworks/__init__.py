"""One module for each framework, so that one suite can run on all. Each drives its real OpenAI client.

build(url, tools, name=, output_type=, guarded=, unsafe=, api_key=)
    An agent on `gpt-4o` at that server, with `INSTRUCTIONS`. `tools` are plain functions, some named in the last two.
with_mcp(url, tools, server, is_shared=)
    The same agent, with the tool `guarded` marked, and with an MCP server: a URL, or a command with its arguments.
await plain(agent, prompt)
    The answer of a run without Turnkeeper, in which every call is approved.
answer(output)
    The text or the structured output, as JSON values, within a run's output.
"""

import importlib
import os

INSTRUCTIONS = "You audit."
NAMES = os.environ.get("FRAMEWORKS", "pydantic_ai,openai_agents,langgraph").split(",")


def fastmcp_client(server):
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport

    return Client(server if isinstance(server, str) else StdioTransport(server[0], server[1:]))


def load(name):
    return importlib.import_module(f"{__name__}.{name}")
