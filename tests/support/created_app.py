"""`celery -A support.created_app worker`."""

from support.scripted import agent
from turnkeeper_workers import create_app

app = create_app(agents=[agent])
