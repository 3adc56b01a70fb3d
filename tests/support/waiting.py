import time


def until(condition, what="a condition", timeout=60, pause=0.01):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what}"
        time.sleep(pause)
    return value


def event_types(run):
    return [event.type for event in run.events()]


def until_status(run, status):
    until(lambda: run.refresh().status == status, f"the run to be {status}")
    return run


def results(run):
    """What the run's tools have told its model."""
    return [part.content for message in run.messages() for part in message.parts if part.part_kind == "tool-return"]
