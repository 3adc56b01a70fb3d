"""Prints an answer while it is being written.

turnkeeper worker examples/research.py &
python examples/follow_live.py
"""

from turnkeeper import Client

client = Client()
run = client.start("researcher", "Durable agents", stream=True)
for event in run.events(follow=True):
    if event.type == "text.delta":
        print(event.data["text"], end="", flush=True)
    elif event.type == "text.void":
        print("\n(That attempt died. Here is the next.)")
print()
