"""Tables that are neither in .eh_frame nor in a plain .debug_frame."""
import lzma

import pytest

from support.stubs import Stub, emulated, run_to_fault
from support.tools import backtrace, compile_program, functions, require, run
from truth.elf import Elf

SOURCE = "cfi/three_calls.c"
CALLS = ["inner", "with_array", "outer", "main"]


def by_tables(program):
    thread = backtrace("--no-source", "--methods", "cfi", "--", program, check=False)["threads"][0]
    return functions(thread)[:len(CALLS)]


def test_debug_frame_in_minidebuginfo(tmp_path):
    whole = compile_program(SOURCE, flags=("-O2", "-g", "-fno-asynchronous-unwind-tables"))
    run("objcopy", "--only-keep-debug", whole, tmp_path / "debug")
    run("objcopy", "--strip-debug", "--keep-section=.debug_frame", tmp_path / "debug", tmp_path / "mini")
    (tmp_path / "mini.xz").write_bytes(lzma.compress((tmp_path / "mini").read_bytes()))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", whole, tmp_path / "program")
    assert by_tables(tmp_path / "program") == CALLS


def with_only_sframe(program, copy):
    elf = Elf(program)
    elf.remove_sections((".eh_frame",))
    copy.write_bytes(elf.data)
    copy.chmod(0o755)
    return copy


@pytest.mark.parametrize("pointer", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_sframe(pointer, tmp_path):
    program = compile_program(SOURCE, flags=("-O2", pointer, "-Wa,--gsframe"))
    assert by_tables(with_only_sframe(program, tmp_path / "program")) == CALLS
    assert by_tables(with_only_sframe(compile_program(SOURCE), tmp_path / "neither")) == ["inner"]


@pytest.mark.cross
def test_sframe_on_aarch64(tmp_path):
    program = compile_program(SOURCE, cc="aarch64-linux-gnu-gcc", flags=("-O2", "-static", "-Wa,--gsframe"))
    program = with_only_sframe(program, tmp_path / "program")
    with emulated(require("qemu-aarch64"), program) as client, Stub({r"\?": run_to_fault(client)}, client) as stub:
        thread, = backtrace("--remote", stub.address, "--no-source", "--exe", program, "--methods", "cfi")["threads"]
    assert functions(thread)[:len(CALLS)] == CALLS
