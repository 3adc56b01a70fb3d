"""Turnkeeper with an agent that has a hook on its run."""

from functools import partial

import hooked
from contestants import turnkeeper

enter = partial(turnkeeper.enter, source=hooked.__file__)
