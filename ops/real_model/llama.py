"""llama-server on loopback, and its own account of what it was asked."""

import http.client
import re
from contextlib import closing
from pathlib import Path

from support.processes import free_port
from support.servers import Server


class Llama(Server):
    def __init__(self, program: Path, model: Path, folder: Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        command = [program, "--model", model, "--host", "127.0.0.1", "--port", self.port, "--threads", 1, "--metrics"]
        # With a spare slot, a duplicate request starts at once and so shows in the log.
        super().__init__([*command, "--parallel", 2, "--ctx-size", 2048], folder / "llama.log")

    @property
    def requests(self) -> int:
        return self.logs().count("| processing task")

    @property
    def output_tokens(self) -> int:
        counter = re.search(r"^llamacpp:tokens_predicted_total (\d+)", self._get("/metrics"), re.MULTILINE)
        assert counter, "llama-server's metrics have no count of tokens."
        return int(counter[1])

    def _answers(self) -> bool:
        assert self.status == "running", self.logs()
        try:
            return '"ok"' in self._get("/health")
        except ConnectionError:
            return False

    def _get(self, path: str) -> str:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()
