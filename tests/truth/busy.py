"""Real programs, stopped at random while they work. Their own tables give the true frames."""
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support.tools import ROOT, SEED, require, run
from truth.elf import Elf
from truth.harness import CACHE, HERE, TOOLS, Recording, Score

OVERALL_FLOOR = 99.5
PROGRAM_FLOOR = 99.0
TOLD_FLOOR = 90.0  # of the stops, the share whose tables must give a caller, so that few are set aside
RUNGS = 6  # emulation and frame pointers


@dataclass(frozen=True)
class Busy:
    """In the commands, {work} is the folder of inputs, {rounds} how often to repeat the work, and ./program is what
    `build` made."""
    name: str
    command: str
    one_in: int  # of its instructions get a trap
    build: str = ""
    quick: bool = False  # part of `make check`


GCC = "/usr/lib/gcc/x86_64-linux-gnu/12"
CC1 = f"{GCC}/cc1"
CONTAINERS = "{root}/tests/truth/workloads/containers.cc"

BUSY = [
    Busy("python", "/usr/bin/python3 -B {work}/work.py {rounds}", 100, quick=True),
    Busy("perl", "perl {work}/work.pl {rounds}", 60),
    Busy("luajit", "luajit -joff {work}/work.lua {rounds}", 20),
    Busy("cc1", f"{CC1} -quiet -O2 -g shapes.i", 600, "gcc -E {root}/tests/truth/workloads/shapes.c -o shapes.i"),
    Busy("cc1plus", f"{CC1}plus -quiet -O1 containers.ii", 800, f"g++ -E {CONTAINERS} -o containers.ii"),
    Busy("clang", f"/usr/bin/clang++ -O1 -c {CONTAINERS}", 1000),
    Busy("rustc", "/usr/bin/rustc -O -Ccodegen-units=1 --emit=obj {work}/work.rs", 1500),
    Busy("gdb", "gdb -nx -batch -readnow -ex 'info types ^Py' -ex 'disassemble main' /usr/bin/python3-dbg", 100),
    Busy("xz", "xz -T1 -6 -c data", 10, "head -c {rounds}000 /usr/bin/python3 >data", quick=True),
    Busy("unxz", "xz -T1 -t" + " data.xz" * 40, 6, "head -c 1000000 /usr/bin/python3 | xz -0 >data.xz"),
    Busy("zstd", "zstd --single-thread -9 -fc /usr/bin/python3-dbg", 10),
    Busy("bzip2", "bzip2 -c /usr/bin/python3", 8),
    Busy("openssl-speed", "openssl speed -seconds 1 -bytes 4096 sha1 sha256 sha512 aes-128-cbc rsa2048 ecdsap256", 60),
    Busy("openssl-req", "openssl req -x509 -newkey rsa:3072 -nodes -subj /CN=a -sha512 -keyout key -out cert", 60),
    Busy("sqlite", "sqlite3 :memory:" + " '.read work.sql' 'drop table item'" * 3, 50, "cp {work}/work.sql .",
         quick=True),
    Busy("rust", "./program {rounds}", 15, "/usr/bin/rustc -O {work}/work.rs -o program"),
    Busy("go", "./program -l /usr/lib/go/src/net/ /usr/lib/go/src/crypto/", 40, "go build -o program cmd/gofmt"),
    Busy("fortran", "./program {rounds}0", 12, "gfortran -O2 {work}/work.f90 -o program"),
    Busy("ruby", "ruby {work}/work.rb {rounds}", 60),
    Busy("php", "php -n -d pcre.jit=0 {work}/work.php {rounds}", 40),
    Busy("tcl", "tclsh {work}/work.tcl {rounds}", 25),
    Busy("guile", "env GUILE_JIT_THRESHOLD=-1 guile --no-auto-compile -c '(use-modules (system base compile)) "
         "(compile-file \"/usr/share/guile/3.0/ice-9/getopt-long.scm\" #:output-file \"out\")'", 15),
    Busy("jq", "jq -n '[range({rounds}0) | [tostring, sqrt] | tojson | fromjson | .[0] |= @base64] "
         "| group_by(.[0][:2])'", 8),
    Busy("ocaml", "ocamlopt.opt -O3 -S -c -stop-after scheduling -w -a big.ml", 100,
         "cp /usr/lib/ocaml/camlinternalFormat.ml big.ml"),
    Busy("ada", f"{GCC}/gnat1 -quiet -O1 -gnatpg -gnatws -I{GCC}/adainclude -o out.s "
         f"{GCC}/adainclude/g-spipat.adb", 700),
    Busy("brotli", "brotli -q 11 -c data", 10, "head -c {rounds}000 /usr/bin/python3 >data"),
    Busy("7z", "/usr/lib/p7zip/7za a -mmt=1 -psecret -mem=aes256 out.zip data", 20,
         "head -c {rounds}000 /usr/bin/python3 >data"),
    Busy("git", "git -C repository log -p --word-diff --stat --patience -M", 25,
         "git init -q repository; cd repository; for file in /usr/lib/python3.11/[a-t]*.py; do cp $file one.py; "
         "git add .; git -c user.name=a -c user.email=a@example.org commit -qm $file; done"),
    Busy("ffmpeg", "ffmpeg -cpuflags 0 -f lavfi -i testsrc2=s=160x120:d={rounds} -f lavfi -i sine=d={rounds} "
         "-vf scale=96:64,unsharp -threads 1 -c:v mpeg4 -c:a aac -f matroska -", 150),
    Busy("node", "node --jitless -e 'const text = JSON.stringify(Array(50).fill(process.config)); "
         "for (let i = 0; i < {rounds}; i++) structuredClone(JSON.parse(text))'", 400),
]


class BusyRecording(Recording):
    """Up to `timed` stops that follow the clock, and so differ from one recording to the next; or without that, a stop
    at each seeded trap."""

    def __init__(self, program, timed=0):
        self.program, self.timed = program, timed
        self.name = f"{program.name}-{'timed' if timed else 'trapped'}"
        self.sources = [job for job in sorted((HERE / "jobs").iterdir()) if job.name in program.command + program.build]
        tool = program.command.split()[0]
        installed = 0 if tool == "./program" else os.stat(require(tool)).st_mtime
        recipe = program.command, program.build, timed or program.one_in, SEED, installed
        self.find_or_make(f"busy-{self.name}", recipe)

    def fill(self, template):
        return template.format(work=shlex.quote(str(HERE / "jobs")), root=shlex.quote(str(ROOT)),
                               rounds=3000 if self.timed else 4)

    def compile(self):
        run("sh", "-ec", self.fill(self.program.build), cwd=self.directory, timeout=1800)

    def record(self):
        tool, *arguments = shlex.split(self.fill(self.program.command))
        command = [TOOLS.resolve() / "sample", self.stops, "x86_64", SEED, self.timed or sys.maxsize,
                   0 if self.timed else self.program.one_in, self.executable if tool == "./program" else require(tool)]
        environment = {"PATH": os.defpath, "LC_ALL": "C", "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0"}
        result = subprocess.run([*map(str, command), *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                                stderr=subprocess.PIPE, text=True, cwd=self.directory, env=environment, timeout=1800)
        assert result.returncode == 0, result.stderr
        return result.stderr

    def root(self, variant):
        """These programs share some very large libraries, and so one sysroot."""
        return CACHE / "busy-files"

    def make_variants(self):
        for file in self.files():
            copy = self.root("stripped") / file.relative_to("/")
            if not copy.exists() or copy.stat().st_mtime < file.stat().st_ctime:
                copy.parent.mkdir(parents=True, exist_ok=True)
                draft = Path(f"{copy}.{os.getpid()}")
                draft.write_bytes(stripped(file))
                draft.replace(copy)

    def measure(self):
        """The score of the stops that tables can judge, and the others."""
        stops = self.replay("stripped", rungs=RUNGS).stops
        return (Score([stop for stop in stops if stop.verdict != "untold"]),
                Score([stop for stop in stops if stop.verdict == "untold"]))


def stripped(file):
    data = file.read_bytes()
    if not data.startswith(b"\x7fELF"):
        return data
    elf = Elf(file)
    elf.remove_tables()
    elf.strip()
    return elf.data


def holds_floors(told, untold, floor=PROGRAM_FLOOR):
    return (told.share("exact") >= floor and not told.verdicts["false"]
            and 100 * len(told.stops) >= TOLD_FLOOR * (len(told.stops) + len(untold.stops)))
