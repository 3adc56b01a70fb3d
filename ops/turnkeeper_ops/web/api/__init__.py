"""The routes under /v1. They are public, so they only ever grow."""
