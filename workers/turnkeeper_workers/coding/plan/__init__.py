"""The plan kind: a graph of jobs, and its acceptance."""
