import json
import os

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from openai import AsyncOpenAI
from pydantic_core import to_jsonable_python

from support.frameworks import INSTRUCTIONS
from support.provider import completion, event_stream
from turnkeeper_workers import AgentConfig

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"


def build(url, tools=(), name="agent", output_type=None, guarded=(), unsafe=(), api_key="scripted"):
    model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(base_url=url, api_key=api_key))
    made = [function_tool(each, needs_approval=each.__name__ in guarded) for each in tools]
    agent = Agent(name, instructions=INSTRUCTIONS, model=model, tools=made, output_type=output_type)
    return AgentConfig(agent, unsafe_to_repeat=[tool.name for tool in made if tool.name in unsafe])


def with_mcp(url, tools, server, is_shared=False):
    if isinstance(server, str):
        made = MCPServerStreamableHttp({"url": server})
    else:
        made = MCPServerStdio({"command": server[0], "args": server[1:]})
    agent = build(url, tools, guarded=["guarded"]).agent.clone(mcp_servers=[made])
    return AgentConfig(agent, shared_sessions=[made] * is_shared)


async def run(agent, prompt, **options):
    """`Runner.run`, with every call approved."""
    while (result := await Runner.run(agent, prompt, **options)).interruptions:
        prompt = result.to_state()
        for interruption in result.interruptions:
            prompt.approve(interruption)
    return result


async def plain(config, prompt):
    return to_jsonable_python((await run(config.agent, prompt)).final_output)


def answer(output):
    return output


def reply(body, text=None, calls=(), mark="0"):
    """For a request to chat completions or to the Responses API. A call is its id, tool and arguments as a text."""
    if "messages" in body:
        made = [{"id": it[0], "type": "function", "function": {"name": it[1], "arguments": it[2]}} for it in calls]
        return completion({"role": "assistant", "content": text} | ({"tool_calls": made} if made else {}), "gpt-4o")
    events = response_events(text, calls, mark)
    return event_stream(events, end=b"") if body.get("stream") else (200, {}, events[-1]["response"])


def response_events(text, calls=(), mark="0"):
    done, content = {"status": "completed"}, [{"type": "output_text", "text": text, "annotations": []}]
    output = [{"type": "reasoning", "id": f"rs_{mark}", "summary": [], "encrypted_content": f"sealed {mark}"}]
    if text:
        output.append(done | {"type": "message", "id": f"msg_{mark}", "role": "assistant", "content": content})
    for place, (call_id, name, arguments) in enumerate(calls):
        call = {"id": f"fc_{mark}_{place}", "call_id": call_id, "name": name, "arguments": arguments}
        output.append(done | {"type": "function_call"} | call)
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage |= {"input_tokens_details": {"cached_tokens": 4}, "output_tokens_details": {"reasoning_tokens": 2}}
    response = done | {"id": f"resp_{mark}", "object": "response", "model": "gpt-4o", "output": output, "usage": usage}
    pieces = [text[:2], text[2:]] if text else []
    return [
        *({"type": "response.output_text.delta", "item_id": f"msg_{mark}", "delta": piece} for piece in pieces),
        {"type": "response.completed", "response": response},
    ]


def calls(*names, **arguments):
    """A reply of `Script`. Each tool is called with these arguments."""
    return [(name, arguments) for name in names]


class Script:
    """A scripted model. Each new request gets the next reply, and one that it has seen gets the same again."""

    def __init__(self):
        self.replies, self.sent, self._seen = [], [], []

    def __call__(self, body):
        self.sent.append(asked := {name: it for name, it in body.items() if not name.startswith("stream")})
        self._seen += [] if asked in self._seen else [asked]
        if (number := self._seen.index(asked)) >= len(self.replies):
            return 400, {}, {"error": {"message": "The script has no more replies."}}
        if isinstance(planned := self.replies[number], str):
            return reply(body, planned, mark=number)
        made = [(f"call_{number}_{at}", name, json.dumps(arguments)) for at, (name, arguments) in enumerate(planned)]
        return reply(body, None, made, number)

    def results(self):
        """What the tools have told the model, as of its last request to the Responses API."""
        return [item["output"] for item in self.sent[-1]["input"] if item.get("type") == "function_call_output"]
