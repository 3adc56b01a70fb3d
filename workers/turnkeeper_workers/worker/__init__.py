"""Fits the engine into a Celery worker."""
