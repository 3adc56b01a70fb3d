"""Says which version of the user's code a worker runs."""

from __future__ import annotations

import hashlib
import site
import sys
import sysconfig
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


def of_loaded_modules(sources: Collection[str]) -> str:
    """A digest of the imported files that belong to a source's package, or to no installed one."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    packages, whole = {source.partition(":")[0].partition(".")[0] for source in sources}, hashlib.sha256()
    for name, module in sorted(sys.modules.copy().items()):
        package, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        is_ours = package.startswith("__") or package in ("turnkeeper", "turnkeeper_workers", "turnkeeper_ops")
        if isinstance(file, str) and not is_ours and (package in packages or not file.startswith(installed)):
            with suppress(OSError):
                whole.update(Path(file).read_bytes())
    return whole.hexdigest()[:12]
