"""Goes another way from a past turn, and continues a finished conversation.

turnkeeper worker examples/research.py &
python examples/time_travel.py
"""

from turnkeeper import Client

client = Client()
run = client.start("lead", "Compare the brokers")
print(run.result())

# The fork keeps turn 1 with its research, so no child runs again.
print(run.fork(1, "Only say which is fastest").result())
print(run.follow_up("Thank you").result())
