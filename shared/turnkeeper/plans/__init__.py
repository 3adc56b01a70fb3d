"""Plans: the file, and what their runs store."""
