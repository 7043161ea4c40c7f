"""Builds and records a program once, makes the variants of its files, and replays its stops to the unwinder."""
import fcntl
import hashlib
import os
import re
import shutil
from collections import Counter, namedtuple
from pathlib import Path

from support.tools import BUILD, SEED, require, run
from truth.elf import Elf

HERE = Path(__file__).parent
TOOLS = BUILD / "tests" / "truth"
CACHE = Path(os.environ.get("UNSPOOL_TRUTH_CACHE", BUILD / "truth")).resolve()
RECORDING_VERSION = 3  # raise it when the recorder would write something else

EXACT_FLOOR = 99.5  # of the stops whose callers are all still in the target
FALSE_CEILING = 0.2
VARIANTS = "built", "tableless", "stripped"

Stop = namedtuple("Stop", "number verdict rooted lost_register function place")


class Truth(namedtuple("Truth", "number needed pcs")):
    def verdict(self, pcs):
        return "false" if pcs != self.pcs[:len(pcs)] else "exact" if len(pcs) >= self.needed else "short"


class Recording:
    def __init__(self, program):
        self.program = program
        main = [] if program.workloads.endswith((".rs", ".pas")) else ["main.c"]
        self.sources = [HERE / "workloads" / name for name in [*main, *program.workloads.split()]]
        self.find_or_make(program.name, (program.compiler, program.flags, program.emulator))

    def find_or_make(self, name, recipe):
        text = repr((RECORDING_VERSION, recipe)).encode() + b"".join(source.read_bytes() for source in self.sources)
        self.directory = CACHE / f"{name}-{hashlib.sha256(text).hexdigest()[:8]}"
        self.executable = self.directory / "program"
        self.stops = self.directory / "stops"
        self.directory.mkdir(parents=True, exist_ok=True)
        with open(self.directory / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.directory / "done").exists():
                self.compile()
                summary = self.record()
                self.make_variants()
                (self.directory / "done").write_text(summary)
        self.stop_count = int(re.findall(r"(\d+) stops", (self.directory / "done").read_text())[-1])

    def compile(self):
        compiler, *target = self.program.compiler.split()
        run(require(compiler), *target, *self.sources, *self.program.flags.split(), f"-o{self.executable}")

    def record(self):
        emulator = self.program.emulator.split()
        command = [require(emulator[0]), *emulator[1:]] if emulator else []
        return run(TOOLS / "record", self.stops, self.program.cpu, self.executable, Elf(self.executable).entry_offset(),
                   *command, self.executable, env={"TZ": "UTC0"}, timeout=1800).stderr

    def files(self):
        """Every file that the program mapped."""
        return [Path(line) for line in run(TOOLS / "list", self.stops).stdout.splitlines()]

    def make_variants(self):
        for file in self.files():
            copies = [self.root(variant) / file.relative_to("/") for variant in VARIANTS]
            for copy in copies:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)
            if file.read_bytes().startswith(b"\x7fELF"):
                elf = Elf(file)
                elf.remove_tables()
                copies[1].write_bytes(elf.data)
                elf.strip()
                copies[2].write_bytes(elf.data)

    def root(self, variant):
        """A sysroot that holds one variant of the program and its libraries."""
        return self.directory / variant

    def run_replay(self, variant, *options):
        return run(TOOLS / "replay", self.stops, self.root(variant), f"--seed={SEED}", *options, timeout=1800).stdout

    def replay(self, variant, one_in=1, rungs=0):
        output = self.run_replay(variant, f"--one-in={one_in}", f"--rungs={rungs}")
        rows = (line.split("\t") for line in output.splitlines())
        return Score([Stop(int(row[0]), row[1], row[2] == "1", row[3] == "1", *row[4:]) for row in rows])

    def truths(self, one_in=1):
        output = self.run_replay("built", f"--one-in={one_in}", "--truth")
        rows = ([int(word) for word in line.split()] for line in output.splitlines())
        return [Truth(number, needed, pcs) for number, needed, *pcs in rows]

    def file(self, variant):
        return self.root(variant) / self.executable.relative_to("/")

    def stub_command(self, variant, truths):
        """A stub, on standard input, that moves to the next of these stops each time it is told to continue."""
        return list(map(str, [TOOLS / "serve", self.stops, self.root(variant), *(truth.number for truth in truths)]))

    def explain(self, variant, stop, rungs=0):
        return self.run_replay(variant, f"--stop={stop}", f"--rungs={rungs}")


class Score:
    def __init__(self, stops):
        self.stops = stops
        self.verdicts = Counter(stop.verdict for stop in stops)

    def share(self, *verdicts):
        """In percent, of the stops that an unwinder could get right."""
        possible = len(self.stops) - self.verdicts["gone"]
        return 100 * sum(self.verdicts[verdict] for verdict in verdicts) / max(possible, 1)

    def holds_floors(self):
        return self.share("exact") >= EXACT_FLOOR and self.share("false") <= FALSE_CEILING

    def __str__(self):
        rooted = 100 * sum(stop.rooted for stop in self.stops) / len(self.stops)
        lost = 100 * sum(stop.lost_register for stop in self.stops) / len(self.stops)
        return (f"{len(self.stops):6} stops  exact {self.share('exact'):6.2f}  short {self.share('short'):5.2f}  "
                f"false {self.share('false'):5.2f}  sp {self.share('sp'):5.2f}  "
                f"register {self.share('register'):5.2f}  "
                f"(rooted {rooted:5.1f}, lost a register {lost:4.1f}, caller gone {self.verdicts['gone']})")

    def misses(self, most, unrooted=False):
        """Lines that group the misses by the function whose frame failed, each with one stop to look at."""
        groups = {}
        for stop in self.stops:
            if stop.verdict != "exact" or (unrooted and not stop.rooted):
                # Where there is no name, nearby addresses stand in for a function.
                function = stop.place[:-2] + "xx" if stop.function == "?" else stop.function
                groups.setdefault((stop.verdict.replace("exact", "unrooted"), function), []).append(stop)
        ranked = sorted(groups.items(), key=lambda group: -len(group[1]))[:most]
        return [f"  {len(stops):6} {verdict:8} {function[:60]:40} --stop {stops[0].number} ({stops[0].place})"
                for (verdict, function), stops in ranked]
