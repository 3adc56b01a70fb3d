"""A crash test, as it would stand in your own suite: pytest examples/test_refunds.py"""

from refunds import refunds

from turnkeeper_workers import crash_test


def test_refunds_survive_a_crash_at_every_boundary():
    assert crash_test(refunds, "Refund order 42") > 0
