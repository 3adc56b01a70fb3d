"""CPU a superstep of LangGraph in one long run, on one worker."""

from measures import long

ROUNDS = 1
CONTESTANTS = ("turnkeeper_langgraph", "langgraph")
ON_REQUEST = ("langgraph_delta",)

trials = long.trials
