"""One tenant's backlog is limited, and does not hold another tenant up.

turnkeeper worker examples/research.py &
python examples/share_the_fleet.py
"""

from turnkeeper import Client

client = Client()
client.set_limit("tenant:bulk", concurrency=2, rate="1/m")
for number in range(20):
    client.start("researcher", f"Page {number}", tenant="bulk", labels={"batch": "import"})

print(client.start("researcher", "One quick question", tenant="acme").result())
print("Cancelled", len(client.cancel_all(labels={"batch": "import"})), "that were still queued")
client.set_limit("tenant:bulk")
