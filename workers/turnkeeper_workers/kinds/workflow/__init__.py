"""Workflows: any async function, with steps."""
