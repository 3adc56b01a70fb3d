"""One soak, from starting the servers to gathering the evidence."""

import contextlib
import os

from .gathering import gather
from .load import keep_going
from .readers import Readers
from .rig import Rig
from .storm import Storm
from .upgrade import upgrade


def soak(folder, options, enough):
    with contextlib.ExitStack() as stack:
        rig = Rig(folder, options, stack)
        readers, [(fsync,)] = Readers(rig), rig.query("SHOW fsync")
        rig.log.note("began", "", **vars(options), fsync=fsync, cores=os.cpu_count())
        if options.upgrade_from:
            upgrade(rig, options, readers)
        else:
            rig.client.list()  # It makes the schema.
            rig.start_workers()
        with contextlib.ExitStack() as repairs:
            keep_going(rig, options, Storm(rig, options, repairs), readers, enough)
        rig.log.note("ended", "")
        return gather(rig)
