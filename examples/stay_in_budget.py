"""A budget that holds over a run and its children, and is raised when it is spent.

turnkeeper worker examples/research.py &
python examples/stay_in_budget.py
"""

from turnkeeper import Client

client = Client()
run = client.start("lead", "Compare the brokers", budget={"turns": 3, "time": "10m"})
print(run.wait().status, "-", run.reason)

run.resume(budget={"turns": 10})
print(run.wait().status, "after", run.usage.requests, "requests")
