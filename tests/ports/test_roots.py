"""A thread's trace ends at its true root, though each C library starts a thread in assembly of its own."""
import re

import pytest

from support.stubs import Stub, emulated, run_to_fault
from support.tools import backtrace, compile_program, functions, require, run
from truth.corpus import PORTS


@pytest.mark.cross
@pytest.mark.parametrize("methods", ("cfi,emulation", "emulation"))
@pytest.mark.parametrize("cpu", ("riscv64", "ppc64le", "ppc64", "mips", "mips64el", "hppa"))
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
