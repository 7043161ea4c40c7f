"""Every supported configuration builds without a warning, and what runs here gives a backtrace.

`make check` builds one, with no optional library. `make check-builds` builds them all."""
import json
import re

import pytest

from boards.machines import TRIPLES, cross_build
from support.builds import BARE, LIBRARIES, build
from support.debugging import gdb
from support.tools import compile_program, require, run

pytestmark = [pytest.mark.plain_build, pytest.mark.timeout(3600)]
MUSL_CLANG = ["CC=clang", "--enable-static", "CPPFLAGS=-nostdlibinc -isystem /usr/include/x86_64-linux-musl",
              "LDFLAGS=-B/usr/lib/x86_64-linux-musl -L/usr/lib/x86_64-linux-musl"]
CONFIGURATIONS = {
    "gcc": ["CC=gcc"],
    "gcc-static": ["CC=gcc", "--enable-static", "CFLAGS=-Os"],
    "clang": ["CC=clang"],
    "musl-gcc": ["CC=musl-gcc", *BARE],
    "bare": ["CC=clang", "CFLAGS=-O0", *BARE],
    "musl-clang": [*MUSL_CLANG, *BARE],
    **{f"without-{library}": [f"--without-{library}", "CFLAGS=-O0"] for library in LIBRARIES},
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[] if name == "bare" else [pytest.mark.full])
                                  for name in CONFIGURATIONS])
def test_native(name):
    require("clang"), require("musl-gcc")
    unspool = build(name, CONFIGURATIONS[name]) / "bin" / "unspool"
    subject = compile_program("configurations/aborts.c")
    trace = json.loads(run(unspool, "bt", "--json", "--", subject, check=False).stdout)
    assert sum(frame["module"] == str(subject) for frame in trace["threads"][0]["frames"]) >= 2, trace


@pytest.mark.full
@pytest.mark.parametrize("triple", TRIPLES)
def test_board_server_is_one_file_with_its_own_cpu(triple):
    server = cross_build(triple) / "bin" / "unspool-server"
    assert "no dynamic section" in run("readelf", "-d", server).stdout
    decoders = set(re.findall(r" (x86|aarch64|arm|riscv|powerpc|mips|parisc)_decode$",
                              run(f"{triple}-nm", server).stdout, re.MULTILINE))
    assert len(decoders) == 1 + triple.startswith("aarch64"), decoders


@pytest.mark.full
def test_i386_server_on_this_kernel():
    folder = cross_build("i686-linux-gnu")
    subject = compile_program("boards/programs/subject.c", flags=("-O1", "-g", "-D_GNU_SOURCE", "-static"),
                              cc="i686-linux-gnu-gcc")
    output = gdb(f"target remote | {folder / 'bin' / 'unspool-server'} - {subject}", "handle SIGUSR1 nostop noprint",
                 "watch watched", "continue", "delete", "print scale(0.25, 10)", "break in_handler", "continue",
                 "monitor bt", "delete", "continue", program=subject)
    assert re.search(r"(?s)New value = 5\n.*= 2\.5\n.*#6 .*exited normally", output), output
