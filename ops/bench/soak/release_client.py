"""Runs in a release's environment. Each line of its input is a call of that release's client, as JSON."""

import json
import sys

from turnkeeper import Client, WrongStatus

with Client() as client:
    client.list()  # It makes the schema.
    print(flush=True)
    for method, args, kwargs in map(json.loads, sys.stdin):
        try:
            reply = {"id": getattr(client, method)(*args, **kwargs).id}
        except WrongStatus as error:
            reply = {"refusal": str(error)}
        print(json.dumps(reply), flush=True)
