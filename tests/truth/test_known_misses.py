"""The full runs pass on a miss that is on record, and fail on anything worse."""
import pytest

from bench.measure import Report
from truth.corpus import PROGRAMS
from truth.harness import Score, Stop
from truth.run import KNOWN_MISSES, judge

pytestmark = pytest.mark.plain_build


def score(short, false):
    """Of 10,000 stops."""
    verdicts = ["short"] * short + ["false"] * false + ["exact"] * (10000 - short - false)
    return Score([Stop(*[None] * len(Stop._fields))._replace(verdict=verdict) for verdict in verdicts])


@pytest.mark.parametrize("name", KNOWN_MISSES)
def test_truth(name):
    assert name in {program.name for program in PROGRAMS}
    false = round(100 * KNOWN_MISSES[name].false["built"])
    short = round(10000 - 100 * KNOWN_MISSES[name].exact) - false
    assert judge(name, "built", score(short, false))[0] and judge(name, "built", score(0, 0))[0]
    assert not judge(name, "built", score(short + 1, false))[0]
    assert not judge(name, "built", score(short - 1, false + 1))[0]
    assert not judge("another", "built", score(short, false))[0]


def test_bench():
    report = Report()
    assert "known miss" in report.known_miss("half", 0.52, 0.51, "why") and not report.missed
    assert "MISSED" in report.known_miss("half", 0.6, 0.51, "why") and report.missed
