"""A scripted model behind OpenAI's chat API, on loopback."""

import contextlib
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(message, model="scripted"):
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if message.get("tool_calls") else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return (
        200,
        {},
        {
            "id": "c",
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "choices": [choice],
            "usage": usage,
        },
    )


def chunks_of(reply):
    """A completion as the events of a stream. Its text comes in two pieces."""
    [choice], head = reply["choices"], {**reply, "object": "chat.completion.chunk", "usage": None}
    text, calls = choice["message"].get("content") or "", choice["message"].get("tool_calls") or []
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in (text[:2], text[2:]) if piece)]
    deltas += [{"tool_calls": [call | {"index": place}]} for place, call in enumerate(calls)]
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": choice["finish_reason"]}]
    return [
        *(head | {"choices": [each | {"index": 0}]} for each in choices),
        head | {"choices": [], "usage": reply["usage"]},
    ]


def event_stream(chunks, end=b"data: [DONE]\n\n"):
    data = b"".join(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks)
    return 200, {"content-type": "text/event-stream"}, data + end


def halting(reply, wait):
    """A stream that waits after the first piece of its text."""
    chunks = chunks_of(reply)

    def pieces():
        yield event_stream(chunks[:2], end=b"")[2]
        wait()
        yield event_stream(chunks[2:])[2]

    return 200, {"content-type": "text/event-stream"}, pieces()


@contextlib.contextmanager
def serving(respond):
    """`respond` takes a request's body and returns a status, headers, and JSON, bytes or pieces. Gives the base URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            status, headers, body = respond(asked)
            if asked.get("stream") and isinstance(body, dict) and "choices" in body:
                status, headers, body = event_stream(chunks_of(body))
            body = body if isinstance(body, bytes | Iterator) else json.dumps(body).encode()
            framing = {"content-length": len(body)} if isinstance(body, bytes) else {"connection": "close"}
            self.send_response(status)
            for name, value in {"content-type": "application/json", **framing, **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.writelines([body] if isinstance(body, bytes) else body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, *_):
            pass  # A killed worker leaves in mid-request.

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
