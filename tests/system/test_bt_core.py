"""`unspool bt --core`: each writer's dialect, compression, damage and the wrong file."""
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.scenes import (CALLERS, allow_cores, assert_lines, assert_refused, assert_whole, crash, gcore, line_of,
                            places, require_core_files, scenes, until, waiting)
from support.tools import SEED, UNSPOOL, backtrace, compile_program, functions, require, run


@pytest.fixture
def core(spawn, tmp_path):
    return crash(spawn, tmp_path, scenes(), "fault")


def test_the_faulting_thread_comes_first(spawn, tmp_path):
    trace = backtrace("--core", crash(spawn, tmp_path, scenes(), "thread-fault", 2))
    first, *others = trace["threads"]
    assert (first["signal"], first["fault_address"], places(first)[0]) == \
        ("SIGSEGV", "0x120", ("fault", *line_of("fault")))
    assert first["tid"] != trace["pid"] and [thread["signal"] for thread in others] == [None] * 3
    assert_whole(next(thread for thread in others if thread["name"] == "scenes"), "fault_in_thread")


def test_gcore_gives_what_the_live_process_does(spawn, tmp_path):
    process = waiting(spawn, scenes(), "read")
    live = backtrace(process.pid)
    trace = backtrace("--core", gcore(process.pid, tmp_path))
    assert_lines(trace)
    assert trace["threads"][0]["frames"][1:] == live["threads"][0]["frames"][1:]
    assert trace["pid"] == process.pid


def test_a_32_bit_core(spawn, tmp_path):
    trace = backtrace("--core", crash(spawn, tmp_path, scenes("-g", "-static", cc="i686-linux-gnu-gcc"), "fault"))
    assert (trace["arch"], trace["threads"][0]["fault_address"]) == ("i386", "0x120")
    assert_whole(trace["threads"][0], "fault")


@pytest.mark.parametrize("compressor", ["cat", "gzip", "xz", "zstd"])
def test_compressed_and_piped(core, tmp_path, compressor):
    expected = backtrace("--no-source", "--core", core)
    packed = subprocess.run([require(compressor)], input=core.read_bytes(), capture_output=True, check=True).stdout
    (tmp_path / "packed").write_bytes(packed)
    assert backtrace("--no-source", "--core", tmp_path / "packed") == expected

    def through_pipe(data):
        command = [UNSPOOL, "bt", "--json", "--no-source", "--core", "-"]
        return json.loads(subprocess.run(command, input=data, capture_output=True, check=True).stdout)

    assert through_pipe(packed) == expected
    assert "truncated" in " ".join(through_pipe(packed[:-2])["warnings"])


def test_as_core_pattern_runs_it(core, tmp_path):
    """From a pipe, with no other streams and no environment. The core is short, so that there is a warning."""
    run("sh", "-c", 'head -c -1 "$1" | env -i "$0" bt --core - --json -o out >&- 2>&-', UNSPOOL, core, cwd=tmp_path)
    trace = json.loads((tmp_path / "out").read_text())
    assert_whole(trace["threads"][0], "fault")
    assert "truncated" in trace["warnings"][0]


def test_a_truncated_core_gives_what_it_can(core):
    whole = core.read_bytes()
    core.write_bytes(whole[:len(whole) // 3])
    trace = backtrace("--core", core)
    thread, = trace["threads"]
    assert (functions(thread), thread["end"], thread["signal"]) == (["fault"], "unreadable", "SIGSEGV")
    assert f"truncated: it has {len(whole) // 3} of {len(whole)} bytes" in trace["warnings"][0]
    for size in (100, 1000):
        core.write_bytes(whole[:size])
        assert_refused("bt", "--core", core, saying="truncated")


def test_damaged_headers_and_notes_never_crash(core):
    whole, chance = core.read_bytes(), random.Random(SEED)
    for _ in range(40):
        damaged = bytearray(whole)
        for _ in range(20):
            damaged[chance.randrange(20, 4500)] = chance.choice([0, 255, chance.randrange(256)])
        core.write_bytes(damaged)
        result = run(UNSPOOL, "bt", "--json", "--no-source", "--core", core, check=False)
        assert json.loads(result.stdout) if result.returncode == 0 else \
            (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr


def test_exe_names_a_program_that_has_moved(spawn, tmp_path):
    program = Path(shutil.copy(scenes(), tmp_path))
    core = crash(spawn, tmp_path, program, "fault")
    assert_whole(backtrace("--core", core, "--exe", program.rename(tmp_path / "moved"))["threads"][0], "fault")


def test_another_build_gets_a_warning_and_lends_no_names(spawn, tmp_path):
    program = Path(shutil.copy(scenes(), tmp_path))
    core = crash(spawn, tmp_path, program, "fault")
    program.unlink()
    trace = backtrace("--core", core, "--exe", scenes("-g", "-DOTHER_BUILD"))
    assert functions(trace["threads"][0])[0] is None and "does not match" in trace["warnings"][0]


def test_the_wrong_file_gets_one_line(core, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text.gz").write_bytes(subprocess.check_output(["gzip", "-c", __file__]))
    assert_refused("bt", "--core", tmp_path / "absent", saying="No such file")
    assert_refused("bt", "--core", tmp_path, saying="Is a directory")
    assert_refused("bt", "--core", tmp_path / "empty", saying="not a core: it is empty")
    assert_refused("bt", "--core", __file__, saying="not a core: it is not an ELF file")
    assert_refused("bt", "--core", tmp_path / "text.gz", saying="not a core: it is not an ELF file")
    assert_refused("bt", "--core", "/dev/zero", saying="not a core: it is not an ELF file")
    assert_refused("bt", "--core", scenes(), saying="not a core: it is an executable")
    (tmp_path / "foreign").write_bytes(core.read_bytes()[:18] + b"\2\1" + core.read_bytes()[20:])
    assert_refused("bt", "--core", tmp_path / "foreign", saying="from 64-bit little-endian LoongArch, which unspool")
    assert_refused("bt", "--core", core, "--exe", "/bin/true", saying="is a core of .*scenes")
    assert_refused("bt", "--core", core, "--exe", tmp_path / "absent", saying="No such file")


def test_a_directory_that_does_not_exist_is_named(core):
    assert run(UNSPOOL, "bt", "--no-source", "--core", core, "--sysroot", "/no/such").stderr == \
        "unspool: warning: --sysroot /no/such: No such file or directory\n"


def test_a_failure_costs_no_file(core, tmp_path):
    size = core.stat().st_size
    assert_refused("bt", "--core", core, "-o", core, saying="would be overwritten", status=2)
    assert_refused("bt", "--exe", scenes(), "--memory", f"0={core}", "-o", core, saying="overwritten", status=2)
    with open(core) as stream:
        assert_refused("bt", "--core", "-", "-o", core, stdin=stream, saying="overwritten", status=2)
    (tmp_path / "earlier").write_text("x" * 10000)
    assert_refused("bt", "--core", __file__, "-o", tmp_path / "earlier", saying="not a core")
    assert (core.stat().st_size, (tmp_path / "earlier").read_text()) == (size, "x" * 10000)
    run(UNSPOOL, "bt", "--no-source", "--core", core, "-o", tmp_path / "earlier")
    assert (tmp_path / "earlier").read_text() == run(UNSPOOL, "bt", "--no-source", "--core", core).stdout


@pytest.mark.cross
@pytest.mark.parametrize("linking", ["-static", "-pie"])
@pytest.mark.parametrize("qemu, triple", [
    ("aarch64", "aarch64-linux-gnu"), ("arm", "arm-linux-gnueabihf"), ("ppc64le", "powerpc64le-linux-gnu"),
    ("ppc64", "powerpc64-linux-gnu"), ("ppc", "powerpc-linux-gnu"), ("mips", "mips-linux-gnu"),
    ("mips64el", "mips64el-linux-gnuabi64"),
])
def test_cores_from_qemu_user(tmp_path, qemu, triple, linking):
    require_core_files()
    program, sysroot = scenes("-g", linking, cc=f"{triple}-gcc"), f"/usr/{triple}"
    # The filter leaves qemu's own core small.
    run("sh", "-c", 'echo 0 >/proc/self/coredump_filter; exec "$@"', "sh", require(f"qemu-{qemu}"), "-L", sysroot,
        program, "abort", cwd=tmp_path, preexec_fn=allow_cores, check=False)
    core, = tmp_path.glob("qemu_*.core")
    trace = backtrace("--core", core, "--sysroot", sysroot)
    assert (trace["threads"][0]["signal"], trace["warnings"]) == ("SIGABRT", [])
    assert_whole(trace["threads"][0], "abort", "give_up")
    assert ("perform_inner", *line_of("perform_inner")) in places(trace["threads"][0])


@pytest.mark.cross
def test_a_riscv_core_that_gdb_wrote_through_a_stub(spawn, tmp_path):
    """It has no list of files, and holds the stack only as far as main."""
    program, stub = scenes("-g", "-static", cc="riscv64-linux-gnu-gcc"), tmp_path / "stub"
    spawn(require("qemu-riscv64"), "-g", stub, program, "fault")
    until(lambda: re.search(rf" 00010000 .* {re.escape(str(stub))}$", Path("/proc/net/unix").read_text(), re.M),
          "qemu listen")
    run(require("gdb-multiarch"), "-nx", "-batch", program, "-ex", f"target remote {stub}", "-ex", "continue",
        "-ex", f"gcore {tmp_path}/core", "-ex", "kill", check=False)
    thread, = backtrace("--core", tmp_path / "core", "--exe", program)["threads"]
    assert functions(thread)[:5] == ["fault", *CALLERS] and thread["frames"][0]["module"] == str(program)


@pytest.mark.cross
def test_a_pa_risc_core_in_the_kernels_layout(tmp_path):
    program = compile_program("programs/own_core.c", cc="hppa-linux-gnu-gcc", flags=("-O2", "-static"))
    (tmp_path / "core").write_bytes(subprocess.check_output([require("qemu-hppa"), program]))
    trace = backtrace("--core", tmp_path / "core", "--exe", program)
    thread, = trace["threads"]
    assert (trace["arch"], thread["signal"], functions(thread)[:3]) == ("hppa", "SIGSEGV", ["inner", "outer", "main"])
    assert (thread["end"], trace["warnings"]) == ("outermost", [])
