"""Makes a folder with the example plans and the git repositories that they work on: python set_up.py FOLDER"""

import shutil
import subprocess
import sys
from pathlib import Path

REPOS = {
    "calc": {
        "calc.py": "def add(a, b):\n    return a - b\n",
        "test.py": "from calc import add\n\nassert add(2, 3) == 5\nassert add(-1, 1) == 0\n",
    },
    "lib": {
        "CHANGES": "- Start\n",
        "VERSION": "0.9\n",
        "test.py": 'import glob, runpy\n\nfor path in glob.glob("tests/*.py"):\n    runpy.run_path(path)\n',
    },
    "app": {
        "main.py": "print('Nothing yet')\n",
        "e2e.sh": 'test "$(PYTHONPATH=../lib python3 main.py)" = "Hello, Ada! Goodbye, Ada! (1.0)"\n',
    },
}

if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
    sys.exit("Name a folder that does not exist yet: python set_up.py FOLDER")
folder = Path(sys.argv[1])
shutil.copytree(Path(__file__).parent, folder, ignore=shutil.ignore_patterns("set_up.py"))
for name, files in REPOS.items():
    (folder / name).mkdir()
    for path, text in (files | {".gitignore": "__pycache__\ndist\n"}).items():
        (folder / name / path).write_text(text)
    git = ["git", "-C", folder / name, "-c", "user.name=Example", "-c", "user.email=example@example.com"]
    for words in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *words], check=True)
