"""A run's row, its records and its events, and the changes of its status."""
