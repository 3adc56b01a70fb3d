"""Checks and describes the machine that the benchmark runs on."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import psutil

_PACKAGES = (
    *("turnkeeper", "celery", "openai", "pydantic-ai-slim", "openai-agents", "langgraph"),
    *("dbos", "dbos-openai-agents", "absurd-sdk", "temporalio", "langgraph-checkpoint-postgres"),
)
_SETTINGS = (
    *("TURNKEEPER_", "CELERY_", "PG", "OPENAI_", "OTEL_"),
    *("DBOS_", "ABSURD_", "TEMPORAL_", "LANGCHAIN_", "LANGSMITH_", "LANGGRAPH_"),
)


def prepare() -> None:
    if sys.platform != "linux":
        sys.exit("The benchmark reads /proc, so it runs only on Linux.")
    folder = Path(tempfile.gettempdir()).resolve()
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    if mounts and max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype in ("tmpfs", "ramfs"):
        sys.exit(f"{folder} is in memory, where a commit waits for no disk. Set TMPDIR to a folder on a disk.")
    # The caller's settings could change the figures, or point a contestant at a real service.
    for name in list(os.environ):
        if name.startswith(_SETTINGS):
            del os.environ[name]
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
    os.environ["PYDANTIC_AI_NO_BANNER"] = "1"
    os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"  # It would send traces to OpenAI.


def describe() -> dict[str, str]:
    models = (
        line.partition(": ")[2] for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    )
    return {
        "cpu": f"{os.cpu_count()} cores of {next(models, platform.machine())}",
        "memory": f"{psutil.virtual_memory().total / 1e9:.0f} GB",
        "python": platform.python_version(),
        "commit": _says("git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"),
        **{program: _says(program, "--version") for program in ("postgres", "redis-server", "temporal")},
        **{package: version(package) for package in _PACKAGES},
    }


def _says(program: str, *words: str) -> str:
    if not shutil.which(program):
        return "missing"
    return subprocess.run([program, *words], capture_output=True, text=True).stdout.strip()
