"""An app with hooks and a schedule."""

import os

from support.probe import Probe
from support.scripted import agent, call, script
from turnkeeper_workers import create_app, schedule

app = create_app([agent], hooks=dict.fromkeys(("ended", "waiting", "blocked"), "shop.hook"))


@app.task(name="shop.hook")
def hook(run_id, occasion, status):
    Probe().note("hook", f"{occasion} {status}")
    if not Probe().is_open(os.environ.get("HOOKS_FAIL_UNTIL")):
        raise OSError("the mail server is down")


schedule(app, "pulse", "scripted", script(), every=1, overlap=True)
schedule(app, "slow", "scripted", script([call("slow", gate="go")]), every="1s")
