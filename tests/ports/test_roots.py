"""A thread's trace ends at its true root, though each C library starts a thread in assembly of its own."""
import pytest

from support.stubs import Stub, emulated, run_to_fault
from support.tools import backtrace, compile_program, functions, require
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
