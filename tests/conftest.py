import os
import subprocess

import pytest


@pytest.fixture
def spawn():
    """Starts processes as subprocess.Popen does, with pipes by default, and ends them with the test."""
    started = []

    def start(*command, **options):
        defaults = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([str(word) for word in command], **{**defaults, **options}))
        return started[-1]

    yield start
    for process in reversed(started):
        process.kill()
    for process in reversed(started):
        process.wait()


def pytest_terminal_summary(terminalreporter):
    """Adds this run's outcomes to the file that .ci/run totals."""
    if "UNSPOOL_RESULTS" in os.environ and "PYTEST_XDIST_WORKER" not in os.environ:
        with open(os.environ["UNSPOOL_RESULTS"], "a") as results:
            for outcome, word in (("passed", "passed"), ("failed", "failed"), ("error", "failed")):
                for report in terminalreporter.stats.get(outcome, []):
                    print(word, report.nodeid, file=results)
