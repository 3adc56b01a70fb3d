"""The benchmark's agent, once for each framework. Each has a real OpenAI client, deps and a hook.

Its model is the scripted one in `provider.py`, which has to be serving before one of these modules is imported.
"""

import base64
import logging
import os
from dataclasses import dataclass
from typing import Any

from script import PAGE_BYTES

NAME = "scripted"
OTHER = "other"
COMMIT_TIMES = "commit-times"
MODEL = "gpt-4o"
URL_VARIABLE = "SCRIPTED_PROVIDER_URL"

log = logging.getLogger(__name__)


@dataclass
class Deps:
    account: str

    @property
    def instructions(self) -> str:
        return f"You read pages for the account {self.account}."

    async def fetch(self, page: int) -> str:
        # Random, so that neither compression nor storing by content can shrink it.
        return base64.b64encode(os.urandom(PAGE_BYTES * 3 // 4)).decode()


DEPS = Deps("acme")


def client_options() -> dict[str, Any]:
    return {"base_url": os.environ[URL_VARIABLE], "api_key": "scripted"}
