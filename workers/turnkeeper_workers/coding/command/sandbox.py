"""Confinement with bubblewrap."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

# Writes to the canaries must fail, and the script says which network it is on.
_PROBE = 'for canary; do (echo breached > "$canary") 2>/dev/null; done; readlink /proc/self/ns/net'


class Unconfined(Exception):
    """A sandbox was asked for and cannot be had."""


class Sandbox(BaseModel):
    home: str
    """Turnkeeper's home. It is hidden, since it holds other jobs' work and perhaps the database."""
    readable: list[str]
    writable: list[str]
    network: bool

    def widened(self, *, readable: Sequence[Path] = (), writable: Sequence[Path] = ()) -> Sandbox:
        more = {"readable": [*self.readable, *map(str, readable)], "writable": [*self.writable, *map(str, writable)]}
        return self.model_copy(update=more)

    def wrap(self, argv: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> list[str]:
        """`env` takes effect only inside: outside, a variable such as LD_PRELOAD would run code unconfined."""
        if (program := shutil.which("bwrap")) is None:
            raise Unconfined("bubblewrap is not installed. Install it (apt install bubblewrap; it needs Linux)")
        words = [program, "--unshare-all", *["--share-net"] * self.network, "--cap-drop", "ALL"]
        words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        # A read-only mount does not keep a process from the sockets on it, such as Docker's or systemd's.
        words += ["--tmpfs", "/run", "--tmpfs", self.home]
        if (resolver := Path("/etc/resolv.conf").resolve()).is_relative_to("/run"):
            words += ["--ro-bind-try", str(resolver), str(resolver)]
        words += [word for path in self.readable for word in ("--ro-bind", path, path)]
        words += [word for path in self.writable for word in ("--bind", path, path)]
        words += ["--remount-ro", self.home, "--remount-ro", "/run"]
        words += [word for name, value in (env or {}).items() for word in ("--setenv", name, value)]
        return [*words, "--chdir", str(folder), "--", *argv]

    def prove(self, folder: Path, environment: Mapping[str, str]) -> None:
        """Try, from inside, what must not work."""
        with tempfile.TemporaryDirectory() as shared, tempfile.TemporaryDirectory(dir=self.home) as own:
            canaries = [Path(shared, "canary"), Path(own, "canary")]
            argv = self.wrap(["/bin/sh", "-c", _PROBE, "probe", *map(str, canaries)], folder)
            probe = subprocess.run(argv, env=environment, capture_output=True, text=True, errors="replace", check=False)
            if any(canary.exists() for canary in canaries):
                raise Unconfined(f"{argv[0]} let a test write outside the sandbox. Install the real bubblewrap")
        if probe.returncode or not probe.stdout.startswith("net:"):
            raise Unconfined(f"bubblewrap does not work here ({probe.stderr.strip()}). Allow it user namespaces")
        if not self.network and probe.stdout.strip() == os.readlink("/proc/self/ns/net"):  # noqa: PTH115
            raise Unconfined(f"{argv[0]} left the network on. Install the real bubblewrap")
