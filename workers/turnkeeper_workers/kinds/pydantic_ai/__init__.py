"""The `agent` kind of run: a Pydantic AI agent, stepped one model request at a time."""
