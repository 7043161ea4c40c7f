"""Our CFI rows against libdwarf's."""
import re

import pytest

from support.tools import BUILD, compile_program, require, run

COMPARE = BUILD / "tests" / "cfi" / "compare"


def compare(path, *options):
    """The number of rows that were compared, all equal."""
    output = run(require(COMPARE), path, *options).stdout
    return int(re.fullmatch(r"\d+ FDEs, (\d+) rows, 0 differences\n", output)[1])


def system_library(name, cc="gcc"):
    return run(require(cc), f"-print-file-name={name}").stdout.strip()


@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6"])
def test_every_row_of_a_system_library(name):
    assert compare(system_library(name)) > 10000


def test_tables_read_from_target_memory():
    assert compare(system_library("libc.so.6"), "--memory") > 10000


def test_static_program_without_a_header():
    program = compile_program("cfi/program.c", flags=["-O2", "-static", "-Wl,--no-eh-frame-hdr"])
    assert "GNU_EH_FRAME" not in run("readelf", "-lW", program).stdout
    assert compare(program) > 1000


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-gdwarf-2", "-gdwarf-5", "-gdwarf-4 -gz"])
def test_debug_frame(cc, flags):
    program = compile_program("cfi/program.c", cc=cc, flags=["-O2", "-fno-asynchronous-unwind-tables", *flags.split()])
    assert ".debug_frame" in run("readelf", "-SW", program).stdout
    assert compare(program) > 10


@pytest.mark.cross
@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "hppa-linux-gnu", "i686-linux-gnu", "mips-linux-gnu",
                                    "mips64el-linux-gnuabi64", "powerpc64le-linux-gnu", "riscv64-linux-gnu"])
def test_every_row_of_a_foreign_libc(triple):
    assert compare(system_library("libc.so.6", f"{triple}-gcc")) > 1000
