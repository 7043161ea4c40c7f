"""Modules that are mapped in unusual ways keep their names and tables, live and in a core."""
import re
import shutil
import signal

import pytest

from support.scenes import dump_core, holds_run, waiting
from support.tools import backtrace, compile_program, functions, require, run

STACK = ["rest", "library_inner", "library_entry", "main"]


def host(*flags):
    return compile_program("programs/mappings/host.c", flags=["-O2", "-g", *flags])


def library(*flags):
    return compile_program("programs/mappings/library.c", name="library.so",
                           flags=["-O2", "-g", "-shared", "-fPIC", "-nostdlib", "-Wl,-e,library_entry", *flags])


@pytest.fixture
def assert_named(spawn, tmp_path):
    def check(*command, core_options=(), **options):
        process = waiting(spawn, *command, cwd=tmp_path, **options)
        live = backtrace("--methods", "cfi", process.pid)
        for trace in live, backtrace("--methods", "cfi", *core_options, "--core",
                                     dump_core(process, tmp_path, signal.SIGABRT)):
            assert holds_run(functions(trace["threads"][0]), STACK), (functions(trace["threads"][0]), trace["warnings"])
            assert all(frame["line"] for frame in trace["threads"][0]["frames"] if frame["function"] in STACK)
            assert trace["warnings"] == []
    return check


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize("size", [4096, 0], ids=["header", "whole"])
def test_a_library_that_is_also_mapped_as_data(assert_named, linker, size):
    require(f"ld.{linker}")
    assert_named(host(), "beside", library(f"-fuse-ld={linker}"), size)


@pytest.mark.parametrize("flags", [[], ["-DPADDING=100000"], ["-Wl,-z,noseparate-code"]],
                         ids=["small", "large", "joint"])
def test_a_library_inside_an_archive(assert_named, tmp_path, flags):
    (tmp_path / "app.apk").write_bytes(b"PK\3\4".ljust(0x5000, b"\0") + library(*flags).read_bytes() + bytes(9000))
    assert_named(host(), "inside", tmp_path / "app.apk", 0x5000)


@pytest.mark.parametrize("layout", ["separate-code", "noseparate-code"])
def test_text_on_anonymous_pages(assert_named, layout):
    mover = compile_program("programs/mappings/mover.c", flags=["-O2", "-shared", "-fPIC"])
    program = host(f"-Wl,-z,{layout}")
    assert_named(program, "plain", library(), env={"LD_PRELOAD": str(mover)}, core_options=["--exe", program])


@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
def test_a_program_that_the_loader_started(assert_named, tmp_path, linking):
    loader = re.search(r"interpreter: (.*)]", run("readelf", "-l", host(linking)).stdout)[1]
    elsewhere = shutil.copy(host(linking), tmp_path / "renamed")
    assert_named(loader, host(linking), "plain", library(), core_options=["--exe", elsewhere])
