"""The job kind: stages in a git workspace."""
