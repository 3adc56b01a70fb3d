"""A sleep, a wait for a message, a schedule and a hook.

turnkeeper run examples/reminders.py "Chase the invoice"
turnkeeper worker examples/reminders.py --beat
"""

from pydantic_ai import Agent
from scripted import calling

from turnkeeper_workers import create_app, receive, schedule, sleep

reminders = Agent(calling(("chase", {"question": "Is the invoice paid?"})), name="reminders")


@reminders.tool_plain
async def chase(question: str) -> str:
    """Wait a little, then ask."""
    await sleep("1s")
    return await receive(question, timeout="3d") or "Nobody answered"


app = create_app([reminders], hooks={"waiting": "reminders.notify"})
schedule(app, "weekly-chase", "reminders", "Chase the invoice", cron="0 9 * * mon", timezone="Europe/Berlin")


@app.task(name="reminders.notify")
def notify(run_id: str, occasion: str, status: str) -> None:
    print(f"Run {run_id} needs an answer")
