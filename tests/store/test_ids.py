"""Lists put runs that were stored at once in the order of their ids."""

import time
import uuid

from turnkeeper.starts import new_id


def test_ids_of_one_millisecond_are_in_the_order_of_their_making(monkeypatch):
    millisecond = 1_700_000_000_000
    with monkeypatch.context() as patch:
        ids = []
        for microsecond in range(1000):
            patch.setattr(time, "time_ns", lambda at=millisecond * 10**6 + microsecond * 1000: at)
            ids.append(new_id())

    assert ids == sorted(ids)
    assert {(each.version, each.int >> 80) for each in map(uuid.UUID, ids)} == {(7, millisecond)}
