"""A support chat in Django: python examples/support_chat/start.py [PORT]

It builds the page with npm, and runs the site and a worker. Kill the worker in mid-answer, and it starts another.
The model is scripted, unless HELPDESK_MODEL names a real one, such as openai:gpt-6.1-sol.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
port = sys.argv[1] if len(sys.argv) > 1 else "8000"
os.environ["DJANGO_SETTINGS_MODULE"] = "helpdesk.settings"
os.environ.setdefault("TURNKEEPER_LEASE_SECONDS", "5")
signal.signal(signal.SIGTERM, signal.default_int_handler)
os.chdir(HERE)

if not (HERE / "node_modules").exists():
    subprocess.run(["npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error"], check=True)
subprocess.run(["npm", "run", "--silent", "build"], check=True)
subprocess.run([sys.executable, "manage.py", "migrate", "--verbosity", "0"], check=True)

site = subprocess.Popen([sys.executable, "manage.py", "runserver", "--noreload", port])
print(f"Open http://127.0.0.1:{port}/ as the customer ada, and /staff/ as sam. The password is demo.", flush=True)
worker = None
try:
    while worker is None or worker.wait() < 0:
        worker = subprocess.Popen([sys.executable, "-m", "turnkeeper_ops", "worker", "helpdesk.agents"])
        print(f"To crash the worker: kill -9 {worker.pid}", flush=True)
except KeyboardInterrupt:
    pass
finally:
    for process in filter(None, (site, worker)):
        process.terminate()
        process.wait()
