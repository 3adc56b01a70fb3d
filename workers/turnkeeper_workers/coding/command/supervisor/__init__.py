"""The detached process that owns one command. It starts in milliseconds, so it imports little."""
