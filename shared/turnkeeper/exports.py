"""A package's public names, each imported at its first use, so that a small program pays for no more than it needs."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping


def on_demand(package: str, modules: Mapping[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`. `modules` maps each submodule to the names that it gives, with spaces between."""
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return find
