"""`unspool bt --remote` through qemu-user's stub, on every Linux port."""
import contextlib
import re

import pytest

from support.stubs import Stub, emulated, run_to_fault
from support.tools import UNSPOOL, backtrace, compile_program, functions, require, run
from truth.corpus import PORTS

pytestmark = pytest.mark.cross
every_port = pytest.mark.parametrize("cpu", PORTS)
CALLERS = ["mishap", "caller", "main"]


def build(cpu, *flags):
    return compile_program("programs/mishaps.c", cc=f"{PORTS[cpu][0]}-gcc", flags=("-O2", *flags))


@contextlib.contextmanager
def faulted(cpu, program, kind):
    """QEMU takes one connection and forgets why it stopped, so a relay keeps both."""
    triple, emulator = PORTS[cpu]
    with emulated(require(emulator), "-L", f"/usr/{triple}", program, kind) as client:
        with Stub({r"\?": run_to_fault(client)}, client) as stub:
            yield stub


def frames_through_main(cpu, program, kind, *options):
    with faulted(cpu, program, kind) as stub:
        trace = backtrace("--remote", stub.address, "--no-source", *options)
    thread, = trace["threads"]
    assert (trace["arch"], thread["signal"], trace["warnings"]) == (cpu, "SIGSEGV", [])
    assert "main" in functions(thread), thread
    return thread["frames"][:functions(thread).index("main") + 1]


def names(frames):
    return [frame["function"] for frame in frames]


@every_port
def test_through_a_signal_handler(cpu):
    program = build(cpu, "-static")
    frames = frames_through_main(cpu, program, "handler", "--exe", program)
    assert names(frames)[:2] == ["fault", "handler"] and names(frames)[-3:] == CALLERS
    assert (frames[3]["method"], frames[3]["pc_kind"]) == ("signal", "exact")
    assert all(re.search("raise|kill|gsignal|do_syscall", name) for name in names(frames)[3:-3])


@every_port
def test_through_a_null_call(cpu):
    program = build(cpu, "-static")
    frames = frames_through_main(cpu, program, "null", "--exe", program)
    # ELFv1 loads the target from a descriptor, and so faults before it calls.
    assert names(frames) == ([] if cpu == "ppc64" else [None]) + CALLERS
    assert cpu == "ppc64" or (frames[0]["pc"], frames[1]["method"]) == ("0x0", "bad-call")


@every_port
@pytest.mark.parametrize("gives_exe", [True, False])
def test_through_a_dynamic_pie(cpu, gives_exe):
    program = build(cpu, "-fPIE", "-pie")
    frames = frames_through_main(cpu, program, "library", "--sysroot", f"/usr/{PORTS[cpu][0]}",
                                 *(["--exe", program] if gives_exe else []))
    assert names(frames)[:2] == ["fault", "compare"] and names(frames)[-3:] == CALLERS
    assert frames[2:-3] and all(frame["module"].endswith("libc.so.6") for frame in frames[2:-3])


@pytest.mark.parametrize("file, stub_cpu", [("arm", "aarch64"), ("mips", "mipsel"), ("mips", "hppa"),
                                            ("ppc64", "ppc64le"), ("mips64", "mips"), ("hppa", "riscv64")])
def test_a_file_for_another_cpu_names_both(file, stub_cpu):
    with faulted(stub_cpu, build(stub_cpu, "-static"), "null") as stub:
        result = run(UNSPOOL, "bt", "--remote", stub.address, "--exe", build(file, "-static"), check=False)
    assert result.returncode == 1
    assert re.fullmatch(f"unspool: .*mishaps is for {file}, but the stub at .* is for {stub_cpu}\n", result.stderr)
