"""Safeguards removed from a worker, to show that the checker can fail. Each patch fails if its target has moved."""

from contextlib import contextmanager
from unittest.mock import AsyncMock, patch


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


def remove_edits():
    """A call runs with the model's arguments, whatever the person who approved it has changed."""
    from turnkeeper_workers.steps import mailbox

    answers = mailbox._answers
    patch.object(
        mailbox, "_answers", lambda mail: {id: it | {"args": None} for id, it in answers(mail).items()}
    ).start()


def remove_the_last_look_at_the_inbox():
    """A run completes past a message that has come during its answer."""
    from turnkeeper_workers.engine import commit
    from turnkeeper_workers.steps.mailbox import Mailbox

    patch.object(Mailbox, "has_late_message", AsyncMock(return_value=False)).start()
    patch.object(commit, "is_overtaken", lambda *_: False).start()


def remove_the_conversation():
    """A thread's next run is not told of those before it."""
    from turnkeeper.store.thread import order

    patch.object(order, "_note_earlier", lambda _: None).start()


def remove_reasons():
    """A run that begins to wait does not say for what."""
    from turnkeeper.store.run.transitions import LockedRun

    park = LockedRun.park
    patch.object(LockedRun, "park", lambda run, _: park(run, None)).start()


def remove_voids():
    """Readers are not told that the text of a lost turn does not stand."""
    from turnkeeper.store.run.transitions import LockedRun

    patch.object(LockedRun, "mark_drafts", lambda *_: None).start()


def remove_the_claim_on_a_ticket():
    from turnkeeper.store.coding import tickets

    patch.object(tickets, "take", lambda *_: None).start()


def remove_encryption():
    from turnkeeper.store.db.vault import Vault

    patch.object(Vault, "pack", lambda _vault, _label, _key, text: text).start()


MUTANTS = {
    "epoch": remove_the_epoch_check,
    "journal": remove_the_journal,
    "edits": remove_edits,
    "inbox": remove_the_last_look_at_the_inbox,
    "conversation": remove_the_conversation,
    "reasons": remove_reasons,
    "voids": remove_voids,
    "tickets": remove_the_claim_on_a_ticket,
    "encryption": remove_encryption,
}
