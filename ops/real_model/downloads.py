"""The model and the program that serves it, fetched once into the user's cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

from real_model.convert import convert

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnkeeper-real-model"


def model_file() -> Path:
    target = CACHE / f"{MODEL.split('/')[1]}.gguf"
    if not target.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        convert(Path(snapshot_download(MODEL, allow_patterns=FILES)), target)
    return target


def server_program() -> Path:
    if found := shutil.which("llama-server"):
        return Path(found)
    prefix = CACHE / "llama.cpp"
    program = prefix / "bin" / "llama-server"
    if not program.exists():
        if not shutil.which("micromamba"):
            raise FileNotFoundError("llama-server is not on the PATH. Install llama.cpp, or micromamba to fetch it.")
        # On Linux the solver may otherwise choose a build that brings a GPU's libraries.
        package = "llama.cpp=*=cpu*" if sys.platform == "linux" else "llama.cpp"
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix)]
        subprocess.run([*create, "--override-channels", "--channel", "conda-forge", package], check=True)
    return program
