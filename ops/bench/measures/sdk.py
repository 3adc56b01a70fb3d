"""CPU a turn of the OpenAI Agents SDK in runs of 10 turns, on one worker."""

from measures import short

ROUNDS = 4
CONTESTANTS = ("turnkeeper_sdk", "dbos_sdk")

trials = short.trials
