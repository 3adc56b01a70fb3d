"""The fault soak: `python -m bench.soak`. docs/soak.md has the method."""
