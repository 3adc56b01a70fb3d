"""CPU a superstep of LangGraph in runs of 10 turns, on one worker."""

from measures import short

ROUNDS = 4
CONTESTANTS = ("turnkeeper_langgraph", "langgraph")
ON_REQUEST = ("langgraph_delta",)

trials = short.trials
