"""A thread's trace ends at its true root, though each C library starts a thread in assembly of its own."""
import re

import pytest

from support.ladder import copy_without_tables
from support.stubs import Stub, emulated, run_to_fault
from support.tools import backtrace, compile_program, functions, require, run
from truth.corpus import PORTS


@pytest.mark.cross
@pytest.mark.parametrize("methods", ("cfi,emulation", "emulation"))
@pytest.mark.parametrize("cpu", ("riscv64", "ppc64le", "ppc64", "ppc", "mips", "mips64el", "hppa"))
def test_a_thread_ends_in_clone(cpu, methods):
    triple, emulator = PORTS[cpu]
    program = compile_program("ports/thread.c", cc=f"{triple}-gcc", flags=("-O2", "-static"))
    with emulated(require(emulator), program) as client, Stub({r"\?": run_to_fault(client)}, client) as stub:
        trace = backtrace("--remote", stub.address, "--no-source", "--exe", program, "--methods", methods)
    thread = trace["threads"][0]
    names = functions(thread)
    assert (names[:2], len(names), thread["end"]) == (["worker", "start_thread"], 3, "outermost"), thread


def around_the_system_call(triple, program, function):
    """The addresses of a function's first system call, and of the instruction that it returns to."""
    listing = run(f"{triple}-objdump", "-d", "--no-show-raw-insn", program).stdout
    body = re.search(rf"(?ms)^\w+ <{function}>:\n(.*?)\n\n", listing)[1]
    addresses = re.search(r"(\w+):\t(?:svc|ecall|sc|syscall)\b.*\n *(\w+):", body).groups()
    return [int(address, 16) for address in addresses]


RESULT_REGISTERS = {"aarch64": "x0", "arm": "r0", "riscv64": "a0", "ppc64le": "r3", "mips": "r2"}


def straight_after_clone(cpu, source, function, result):
    """QEMU's stub cannot hold both sides at one breakpoint, so either is made from the state before the call."""
    triple, emulator = PORTS[cpu]
    program = compile_program(source, cc=f"{triple}-gcc", flags=("-O2", "-static"))
    before, after = around_the_system_call(triple, program, function)
    with emulated(require(emulator), program) as client:
        assert client.ask(f"Z0,{before:x},4") == "OK"
        with Stub({r"\?": client.ask("c"), "D.*": "OK"}, client) as stub:
            return backtrace("--remote", stub.address, "--no-source", "--exe", program, "--set-register",
                             f"pc={after:#x}", "--set-register", f"{RESULT_REGISTERS[cpu]}={result}")["threads"][0]


@pytest.mark.cross
@pytest.mark.parametrize("cpu", RESULT_REGISTERS)
def test_a_thread_that_has_yet_to_run_does_not_borrow_its_parents_callers(cpu):
    child = straight_after_clone(cpu, "ports/thread.c", "_*clone", 0)
    assert (len(child["frames"]), child["end"]) == (1, "outermost"), child
    assert "main" in functions(straight_after_clone(cpu, "ports/thread.c", "_*clone", 1234))


@pytest.mark.cross
def test_the_child_of_fork_keeps_its_callers():
    assert "main" in functions(straight_after_clone("aarch64", "ports/fork.c", "_Fork", 0))


def died_under_qemu(cpu, program, *options):
    with emulated(require(PORTS[cpu][1]), program) as client, Stub({r"\?": run_to_fault(client)}, client) as stub:
        return backtrace("--remote", stub.address, "--no-source", "--exe", program, *options)["threads"][0]


@pytest.mark.cross
@pytest.mark.parametrize("cpu", ("aarch64", "arm", "riscv64", "ppc64le", "ppc64", "ppc", "mipsel", "mips64el", "hppa"))
def test_a_coroutine_ends_at_its_root(cpu, tmp_path):
    program = compile_program("programs/coroutine.c", cc=f"{PORTS[cpu][0]}-gcc", flags=("-O2", "-static"))
    thread = died_under_qemu(cpu, program)
    assert (functions(thread)[:-1], thread["end"]) == (["job", "in_coroutine"], "outermost"), thread
    bare = died_under_qemu(cpu, copy_without_tables(program, tmp_path / "bare", strip=True))
    assert [frame["pc"] for frame in bare["frames"]] == [frame["pc"] for frame in thread["frames"]], bare


@pytest.mark.cross
def test_start_up_code_that_calls_over_its_data_is_a_root():
    program = compile_program("ports/start_over_data.S", cc="mipsel-linux-gnu-gcc",
                              flags=("-static", "-nostdlib", "-mno-abicalls", "-fno-pic"))
    thread = died_under_qemu("mipsel", program)
    assert (functions(thread)[0], len(thread["frames"]), thread["end"]) == ("begins", 2, "outermost"), thread


@pytest.mark.cross
@pytest.mark.parametrize("cpu, flags, methods", [("riscv64", "-DLANDING_PAD", "cfi"),
                                                 ("aarch64", "-fno-omit-frame-pointer", "frame-pointer")])
def test_a_signal_trampoline_is_no_root(cpu, flags, methods):
    program = compile_program("ports/handler.c", cc=f"{PORTS[cpu][0]}-gcc", flags=("-O2", "-g", "-static", flags))
    names = functions(died_under_qemu(cpu, program, "--methods", methods))
    assert names[:1] + names[2:4] == ["handler", "victim", "main"]


@pytest.mark.cross
@pytest.mark.parametrize("method", ["cfi", "emulation"])
def test_a_frame_that_is_sized_by_the_vector_length(method):
    program = compile_program("ports/vector_frame.S", cc="riscv64-linux-gnu-gcc",
                              flags=("-march=rv64gcv", "-static", "-nostdlib"))
    with emulated(require("qemu-riscv64"), "-cpu", "rv64,v=true,vlen=256,vext_spec=v1.0", program) as client, \
            Stub({r"\?": run_to_fault(client)}, client) as stub:
        thread, = backtrace("--remote", stub.address, "--no-source", "--exe", program, "--methods", method)["threads"]
    assert (functions(thread), thread["end"]) == (["leaf", "spills", "_start"], "outermost")
