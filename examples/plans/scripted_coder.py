"""A scripted stand-in for a coding agent, so that the example plans need no API key. It errs on purpose."""

import hashlib
import json
import os
import sys
from pathlib import Path

prompt = sys.stdin.read()


def write(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)
    print(f"Wrote {path}")


def note_change(*added):
    lines = {line for line in Path("CHANGES").read_text().splitlines() if line.startswith("- ")}
    write("CHANGES", "".join(f"{line}\n" for line in sorted(lines | set(added))))


def add_function(name, says, should_say):
    write(f"{name}.py", f"def {name}(name):\n    return f'{says}, {{name}}!'\n")
    write(f"tests/{name}.py", f"from {name} import {name}\n\nassert {name}('Ada') == '{should_say}, Ada!'\n")
    note_change(f"- Add {name}")


def review(path):
    content = Path(path).read_bytes()
    finding = {"severity": "medium", "file": path, "lines": [1, 1], "evidence": "It says TODO."}
    findings = [finding | {"sha256": hashlib.sha256(content).hexdigest()}] if b"TODO" in content else []
    print(json.dumps({"verdict": "fail" if findings else "pass", "findings": findings}))


match os.environ["TURNKEEPER_JOB"], os.environ["TURNKEEPER_STAGE"]:
    case "fix", "build":
        write("calc.py", "def add(a, b):\n    return abs(a) + b\n")
    case "fix", "unit":
        write("calc.py", "def add(a, b):\n    return a + b\n")
    case "greet", stage:
        add_function("greet", "Helo" if stage == "build" else "Hello", "Hello")
    case "farewell", "build":
        add_function("farewell", "Goodbye", "Goodbye")
    case "farewell", "land":
        note_change()
    case "docs", "review" if "You are a reviewer" in prompt:
        review("docs/manual.md")
    case "docs", stage:
        write("docs/manual.md", "TODO\n" if stage == "build" else "Call greet, and then farewell.\n")
    case "version", _:
        write("VERSION", os.environ["TURNKEEPER_INPUT"] + "\n")
    case "readme", _:
        write("README", "Run main.py.\n")
    case "upgrade", _:
        version = Path("../lib/VERSION").read_text().strip()
        imports = "from farewell import farewell\nfrom greet import greet\n"
        write("main.py", f"{imports}\nprint(greet('Ada'), farewell('Ada'), '({version})')\n")
