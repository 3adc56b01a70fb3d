"""What an operator uses. It has no public Python names: its interface is the `turnkeeper` command."""
