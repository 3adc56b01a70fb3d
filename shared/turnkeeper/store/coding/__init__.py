"""What only commands, jobs and plans store."""
