"""A model server on loopback that follows a script."""

import json
import threading
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from real_agents import messages_api, responses_api
from real_agents.steps import Hang, Refuse, Say, Step


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[dict] = []
        """The bodies of the requests that took a step of a script."""
        self.keys: set[str] = set()
        self.hanging = threading.Event()
        self.closing = threading.Event()
        self._scripts: dict[str, list[Step]] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def play(self, *steps: Step, cue: str = "") -> None:
        """Answer the requests that contain the cue with these steps, one each. The last step repeats.

        If several cues are in a request, the one given last wins.
        """
        with self._lock:
            self._scripts.pop(cue, None)
            self._scripts[cue] = list(steps)

    def step_for(self, request: dict) -> Step:
        if not request.get("tools"):
            return Say("A title")  # A CLI's side errands must not use up the script.
        text = json.dumps(request, ensure_ascii=False)
        with self._lock:
            self.requests.append(request)
            for cue, steps in reversed(self._scripts.items()):
                if cue in text:
                    return steps.pop(0) if len(steps) > 1 else steps[0]
        return Refuse(400, "invalid_request_error", "No script has a cue that is in this request.")

    def teardown(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = urlsplit(self.path).path
        if path not in ("/v1/messages", "/v1/responses"):
            self.send_error(404)
            return
        request = json.loads(body)
        self.server.keys.add(self.headers.get("x-api-key") or self.headers.get("authorization", "").split(" ")[-1])
        match self.server.step_for(request):
            case Hang():
                self.server.hanging.set()
                self.server.closing.wait()
            case Refuse(status, kind, message, headers, details):
                error = {"type": "error", "error": {"type": kind, "message": message, **details}}
                self._send(status, json.dumps(error), {"content-type": "application/json", **headers})
            case answer if path == "/v1/responses":
                self._stream(responses_api.events(answer))
            case answer:
                self._stream(messages_api.events(answer, {tool.get("name") for tool in request.get("tools", [])}))

    def _stream(self, events: Iterable[dict]) -> None:
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self._send(200, text, {"content-type": "text/event-stream"})

    def _send(self, status: int, text: str, headers: dict[str, str]) -> None:
        body = text.encode()
        self.send_response(status)
        for name, value in (headers | {"content-length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
