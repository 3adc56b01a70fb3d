"""The failed steps of one attempt at a call, and which of them its next attempt takes again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from turnkeeper_workers.engine.turn import Changes
from turnkeeper_workers.steps import errors
from turnkeeper_workers.steps.task_tree import Branch


@dataclass
class Failure:
    error: BaseException
    forget: Callable[[], Changes]
    beside: tuple[str, ...]
    """The paths of the tasks that ran beside it. Their steps are no reaction to it."""
    was_passed: bool = False
    reactions: list[str] = field(default_factory=list)
    """The later steps that have effects."""

    @property
    def explanation(self) -> str:
        return (
            f"A retry does not take the failed step again: {self.reactions[0]} has run since, and may have undone "
            "earlier steps. Start or fork another run, or give the failed step another name."
        )


class Failures:
    def __init__(self, final: list[Failure]) -> None:
        """Those that can never be taken again are added to `final`."""
        self._noted: list[Failure] = []
        self._final = final

    def note(self, error: BaseException, forget: Callable[[], Changes], here: Branch) -> None:
        paths = (f"{each.path}/" for each in here.live.values())
        self._noted.append(Failure(error, forget, tuple(it for it in paths if not f"{here.path}/".startswith(it))))

    def note_step(self, here: Branch, with_effects: str | None) -> None:
        for failure in self._noted:
            if not f"{here.path}/".startswith(failure.beside):
                failure.was_passed = True
                failure.reactions += [with_effects] if with_effects else []

    def forget(self, error: BaseException) -> Changes:
        """The call has raised. A failure that it has acted on stays, or its next attempt would take a new path."""
        changes, causes = Changes(), errors.causes(error)
        for failure in self._noted:
            is_a_cause = any(failure.error is cause for cause in causes)
            if not failure.was_passed or (is_a_cause and not failure.reactions):
                changes.add(failure.forget())
            elif is_a_cause:
                self._final.append(failure)
        return changes
