"""What the benchmarks share: costs of commands taken in turn, and tables that say which targets hold."""
import contextlib
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass

from support.tools import compile_program

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "5"))
NOISE = 1.15  # between runs, in a ratio of CPU times


@dataclass
class Cost:
    cpu_ms: float
    wall_ms: float
    peak_mib: float


def cost_of(command, **options):
    """One run of a command, with its children, and with its output thrown away. It must succeed."""
    meter = compile_program("bench/meter.c")
    result = subprocess.run([str(word) for word in (meter, *command)], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.DEVNULL, check=True, **options)
    return Cost(*map(float, result.stdout.split()))


def compare(*commands, rounds=ROUNDS, **options):
    """The median cost of each command. They take turns, so that a change of load falls on all alike."""
    runs = [[cost_of(command, **options) for command in commands] for _ in range(rounds)]
    return [Cost(*(statistics.median(getattr(run[index], field) for run in runs) for field in Cost.__annotations__))
            for index in range(len(commands))]


@contextlib.contextmanager
def running(*command, **options):
    """A process that has printed its first line. It is killed afterwards."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          **options) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


class Report:
    """Markdown tables, printed as they are measured. `finish` fails if a target was missed, or a known miss grew."""

    def __init__(self):
        self.missed = 0

    def table(self, title, *columns):
        print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)

    def row(self, *cells):
        print("| " + " | ".join(f"{cell:,.{0 if cell >= 100 else 1 if cell >= 10 else 2}f}"
                                if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True)

    def target(self, text, holds):
        """A cell that states a target and whether it holds."""
        self.missed += not holds
        return f"{text}: {'met' if holds else 'MISSED'}"

    def known_miss(self, text, cost, known, cause):
        """A cell for a target that is out of reach. It fails if `cost` has grown beyond `known` and the noise."""
        holds = cost <= known * NOISE
        self.missed += not holds
        return f"{text}: {cost:.2f}, {'a known miss' if holds else 'MISSED, and worse than'} at {known:.2f} ({cause})"

    def finish(self):
        sys.exit(1 if self.missed else 0)
