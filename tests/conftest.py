import os
import signal
import subprocess

import pytest


def pytest_configure():
    """A shell has its background jobs ignore these, and the programs under test would inherit that."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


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
