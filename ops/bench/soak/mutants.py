"""Safeguards removed from a worker, to show that the checker can fail. Each patch fails if its target has moved."""

from contextlib import contextmanager
from unittest.mock import patch


def remove_the_epoch_check():
    """A turn that was taken over is not told so, by its writes or by its lease."""
    from turnkeeper_workers.engine.lease import Leases

    from turnkeeper.store.turn import turns

    @contextmanager
    def owning(database, claim):
        with database.transaction() as connection, turns.locked(connection, claim.id) as run:
            yield run

    # A write that group commit passes over, as it does after a take-over, comes here.
    patch.object(turns, "owning", owning).start()
    patch.object(Leases, "check", lambda *_: None).start()


def remove_the_journal():
    """A resumed turn does not know which of its calls have started or finished."""
    from turnkeeper_workers.steps.journal import Journal

    put = Journal.put

    def put_in_memory(journal, slot, entry):
        changes = put(journal, slot, entry)
        # The entries of waits stay, or a parent would never find its children and the soak would only stall.
        if "result" in entry or "starts" in entry:
            changes.records.clear()
        return changes

    patch.object(Journal, "put", put_in_memory).start()


MUTANTS = {"epoch": remove_the_epoch_check, "journal": remove_the_journal}
