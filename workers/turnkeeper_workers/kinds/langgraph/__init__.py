"""Runs a compiled LangGraph graph, such as that of LangChain's `create_agent`, one superstep a turn."""
