"""Turnkeeper with half as many slots as runs, so that runs take turns and move between workers."""

from functools import partial

import load
from contestants import turnkeeper

enter = partial(turnkeeper.enter, arguments=("--concurrency", str(load.IN_FLIGHT // 2)))
