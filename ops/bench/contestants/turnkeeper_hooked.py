"""Turnkeeper with an agent whose run cannot be kept open between turns."""

from functools import partial

import hooked
from contestants import turnkeeper

enter = partial(turnkeeper.enter, source=hooked.__file__)
