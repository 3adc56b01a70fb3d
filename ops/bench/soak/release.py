"""A released commit, installed with its own dependencies, and its client and workers on the soak's servers."""

import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from support.processes import ROOT, Process
from support.repos import git
from turnkeeper import WrongStatus

from .rig import SOURCE

AGENTS = ("pydantic_ai",)


class Release:
    def __init__(self, rig, commit):
        self._rig, self._programs = rig, _installed(commit) / "bin"
        # The soak's own folder would also put today's turnkeeper_ops on the path.
        (path := rig.folder / "path").mkdir()
        (path / "bench").symlink_to(ROOT / "ops/bench")
        own = {"PYTHONPATH": f"{path}:{ROOT / 'tests'}", "SOAK_AGENTS": " ".join(AGENTS), "SOAK_WITHOUT": ""}
        self._environment = rig.fleet.environment | own
        del self._environment["TURNKEEPER_ENCRYPTION_KEYS"]

    def spawn_worker(self, name):
        command, log = [self._programs / "turnkeeper", "worker", SOURCE], self._rig.folder / f"release-{name}.log"
        return Process(command, log, env=self._environment | self._rig.home(name), cwd=self._rig.folder)

    def client(self, stack):
        """Today's client refuses the release's schema, so the release's own runs in a process that `stack` ends."""
        command = [self._programs / "python", "-m", "bench.soak.release_client"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = stack.enter_context(subprocess.Popen(command, env=self._environment, cwd=self._rig.folder, **pipes))
        process.stdout.readline()  # It is ready.

        def call(method, *args, **kwargs):
            print(json.dumps([method, args, kwargs]), file=process.stdin, flush=True)
            if "refusal" in (reply := json.loads(process.stdout.readline())):
                raise WrongStatus(reply["refusal"])
            return SimpleNamespace(**reply)

        methods = ("start", "start_plan", "approve", "deny", "supply")
        return SimpleNamespace(**{method: partial(call, method) for method in methods})


def _installed(commit):
    """It is kept within this virtual environment, for the next soak."""
    commit = git(ROOT, "rev-parse", "--verify", f"{commit}^{{commit}}")
    if not (whole := Path(sys.prefix, "releases", commit, ".whole")).exists():
        print(f"Installing {commit} in {whole.parent}", file=sys.stderr)
        shutil.rmtree(whole.parent, ignore_errors=True)
        subprocess.run([sys.executable, "-m", "venv", whole.parent], check=True)
        with tempfile.TemporaryDirectory() as checkout:
            git(ROOT, "archive", "--output", f"{checkout}/source.tar", commit)
            shutil.unpack_archive(f"{checkout}/source.tar", checkout)
            install = [whole.parent / "bin/python", "-m", "pip", "install", "--quiet", f"{checkout}[openai]"]
            subprocess.run(install, check=True, stdout=sys.stderr)
        whole.touch()
    return whole.parent
