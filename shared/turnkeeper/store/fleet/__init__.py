"""What all workers share: dispatching, limits, schedules, hooks, counters and tokens."""
