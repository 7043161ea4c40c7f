"""`make bench` passes on a miss that is on record, and fails on anything worse."""
import pytest

from bench.measure import Report

pytestmark = pytest.mark.plain_build


def test_a_known_miss_may_not_grow():
    report = Report()
    assert "known miss" in report.known_miss("half", 0.52, 0.51, "why") and not report.missed
    assert "MISSED" in report.known_miss("half", 0.6, 0.51, "why") and report.missed
