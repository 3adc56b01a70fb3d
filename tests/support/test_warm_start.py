"""The other tests rely on a fork being like a new interpreter."""

import os
import subprocess
import sys

import pytest

from support.warm_start import Fork, can_fork

REPORT = """
import atexit, gc, os, signal, sys, threading
print(__name__, sys.argv, sys.path, os.getcwd(), os.environ["WORD"], input(), sys.stdout.encoding)
print(os.getsid(0) == os.getpid(), sorted(os.listdir("/dev/fd")), gc.isenabled())
print([signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD, signal.SIGPIPE)], flush=True)
atexit.register(print, "exit handler")
threading.Thread(target=lambda: threading.main_thread().join() or print("thread")).start()
"""


@pytest.mark.parametrize("ending", ["", "sys.exit(3)", "sys.exit('Why')", "1 / 0", "os.killpg(0, signal.SIGKILL)"])
def test_a_fork_sees_and_ends_as_a_new_interpreter_does(tmp_path, ending):
    (script := tmp_path / "report.py").write_text(REPORT + ending)
    options = {"env": os.environ | {"WORD": "café", "PYTHONPATH": str(tmp_path / "more")}, "cwd": tmp_path}
    options |= dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {"text": True, "start_new_session": True}

    def outcome(process):
        output, errors = process.communicate("typed\n", timeout=60)
        return output, errors.splitlines()[-1:], process.returncode

    forked = outcome(Fork([script, "a b"], **options))

    assert "café typed" in forked[0]
    assert forked == outcome(subprocess.Popen([sys.executable, script, "a b"], **options))


def test_a_variable_that_the_interpreter_reads_needs_a_new_one():
    assert can_fork(os.environ | {"FAULT": "twice"}) and not can_fork(os.environ | {"PYTHONIOENCODING": "cp1252"})
