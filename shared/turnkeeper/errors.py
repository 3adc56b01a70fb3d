"""The errors that Turnkeeper raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnkeeper.model import RunInfo


class TurnkeeperError(Exception):
    """The base of every error here."""


class InvalidInput(TurnkeeperError, ValueError):
    """An argument, a setting or a file is wrong."""


class UnstorableValue(InvalidInput):
    """A value has no JSON form, or is past the limit of size or nesting."""


class KeyConflict(InvalidInput):
    """The key already belongs to a run with other input."""


class RunNotFound(InvalidInput, LookupError):
    """No run has this id."""


class WrongStatus(InvalidInput):
    """The run's status does not allow this control."""


class ThreadBusy(WrongStatus):
    """The thread has a run under way, and the start said `on_busy="reject"`."""


class NotAllowed(InvalidInput):
    """The user of a chat has tried what its view does not let them do."""


class SchemaMismatch(TurnkeeperError):
    """The database was set up by another version of Turnkeeper."""


class StoreUnavailable(TurnkeeperError):
    """The database cannot be reached just now."""


class StoreRefused(TurnkeeperError):
    """The database has answered a statement with an error that waiting will not mend."""


class MissingPrivilege(StoreRefused, InvalidInput):
    """The database's role may not do this."""


class UnreadableValue(StoreRefused):
    """A stored value needs a key or a blob store that this process lacks, or is not what was stored."""


class DamagedValue(UnreadableValue):
    """No key would help."""


class NoResult(TurnkeeperError):
    """`result()` has no output to return. `run` is the run as it was last seen."""

    def __init__(self, run: RunInfo) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        detail = self.run.error or self.run.reason
        return f"run {self.run.id} ({self.run.name}) is {self.run.status}" + (f": {detail}" if detail else "")


class RunFailed(NoResult):
    """The run failed. `run.error` has the cause."""


class RunCancelled(NoResult):
    """The run was cancelled."""


class RunBlocked(NoResult):
    """The run needs an operator. `run.reason` says what to do."""


class ResultTimeout(NoResult, TimeoutError):
    """The run had not ended when the time-out passed. It goes on."""


def http_status(error: Exception) -> tuple[int, str] | None:
    """The status and the `type` for an error that is the caller's fault."""
    faults = (
        (NotAllowed, 403, "forbidden"),
        (RunNotFound, 404, "not_found"),
        (KeyConflict, 409, "key_conflict"),
        (ThreadBusy, 409, "thread_busy"),
        (WrongStatus, 409, "wrong_status"),
        (InvalidInput, 422, "invalid_input"),
    )
    return next(((status, type) for kind, status, type in faults if isinstance(error, kind)), None)
