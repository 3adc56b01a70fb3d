"""An application's own Celery app, on stock settings and with a time limit, that Turnkeeper joins."""

import os

from celery import Celery

from support.scripted import agent
from turnkeeper_workers import install

redis = os.environ["TURNKEEPER_REDIS_URL"]
app = Celery("shop", broker=os.environ.get("TURNKEEPER_BROKER_URL", redis), backend=redis)
app.conf.task_time_limit = 1
app.conf.task_routes = {"*": {"queue": "celery"}}


@app.task(name="shop.add")
def add(left, right):
    return left + right


install(app, agents=[agent])
