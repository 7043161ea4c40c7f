"""Past each limit of the `unspool` command, the refusal is clear and comes under a cap on memory."""
import itertools
import json
import os
import shutil
import struct
import subprocess

import pytest

from support.caps import cap
from support.machine import FEATURES, Machine, described, feature, register
from support.scenes import assert_refused, assert_whole, crash, scenes
from support.stubs import Stub, packet
from support.tools import UNSPOOL, backtrace, require, run

pytestmark = pytest.mark.plain_build

THREAD_LIMIT = 1 << 18
ROOMY = {"qSupported.*": "PacketSize=100000;qXfer:features:read+"}


def endless_threads():
    batches = (range(first, first + 30000) for first in itertools.count(1, 30000))
    return {"q[fs]ThreadInfo": lambda match: "m" + ",".join(f"{tid:x}" for tid in next(batches))}


STUBS = {
    "a packet of more than 4194304 bytes": lambda: {"g": b"+$" + b"0" * (5 << 20) + b"#00"},
    "talks without end": lambda: {"qSupported.*": "QStartNoAckMode+", "g": packet("O") * 110_000},
    "description: it has more than 64 documents": lambda: described('<t><xi:include href="target.xml"/></t>'),
    "description: its XML is nested more than 64 deep": lambda: {**described("<a>" * 300_000), **ROOMY},
    "description: it has more than 65536 registers":
        lambda: {**described(feature("i386.core", register("r") * 65537)), **ROOMY},
    "description: it is longer than 4 MiB": lambda: {**ROOMY, FEATURES.format("target.xml"): "m" + " " * 500_000},
    "threads: there are more than 262144": endless_threads,
}


@pytest.mark.parametrize("message", STUBS)
def test_a_stub_that_goes_too_far(message):
    assert message in Machine().failure(STUBS[message](), preexec_fn=cap)


def test_a_stub_that_talks_and_never_listens():
    assert "has read nothing for 5 s" in Machine().failure({"g": b"+" + packet("O") * 110_000}, "--timeout", 5)


def zstd(data, *options):
    return subprocess.run([require("zstd"), "-1", *options], input=data, capture_output=True, check=True).stdout


def terabyte_of_zeros():
    """A frame of run-length blocks, many times over."""
    block, last = (((128 << 10) << 3 | 2 | end).to_bytes(3, "little") + b"\0" for end in (0, 1))
    return (b"\x28\xb5\x2f\xfd\x00\x38" + block * 8191 + last) * 1024


def i386_core_header(notes_size):
    return struct.pack("<16sHHIIIIIHHHHHH", b"\x7fELF\1\1\1", 4, 3, 1, 0, 52, 0, 0, 52, 32, 1, 0, 0, 0) + \
        struct.pack("<8I", 4, 84, 0, 0, notes_size, 0, 0, 4)


def test_a_compressed_core_is_read_only_as_far_as_its_headers_go(spawn, tmp_path):
    whole = bytearray(crash(spawn, tmp_path, scenes(), "fault").read_bytes())
    packed = tmp_path / "packed"
    packed.write_bytes(zstd(whole) + terabyte_of_zeros())
    trace = backtrace("--no-source", "--core", packed, preexec_fn=cap, timeout=60)
    assert_whole(trace["threads"][0], "fault")
    assert "runs on past the end of its last segment" in trace["warnings"][0]

    for start, saying in [(b"\x7fELF", "not a core"), (scenes().read_bytes(), "not a core: it is an executable")]:
        packed.write_bytes(zstd(start) + terabyte_of_zeros())
        assert_refused("bt", "--core", packed, saying=saying, preexec_fn=cap, timeout=60)

    struct.pack_into("<Q", whole, 64 + 56 + 32, 5 << 40)  # the first loaded segment's size
    packed.write_bytes(zstd(whole) + terabyte_of_zeros())
    assert_refused("bt", "--core", packed, saying="larger than the limit of 4 TiB", preexec_fn=cap, timeout=60)


def test_a_window_that_is_too_large(tmp_path):
    (tmp_path / "packed").write_bytes(b"\x28\xb5\x2f\xfd\x00\xa0" + b"\x21\0\0\x7fELF")
    assert_refused("bt", "--core", tmp_path / "packed", saying="window of more than 256 MiB", preexec_fn=cap)


def test_a_core_with_too_many_threads(tmp_path):
    notes = (struct.pack("<III8s", 5, 144, 1, b"CORE") + bytes(144)) * (THREAD_LIMIT + 1)
    (tmp_path / "core").write_bytes(i386_core_header(len(notes)) + notes)
    assert_refused("bt", "--core", tmp_path / "core", saying="more than 262144 threads", preexec_fn=cap)
    (tmp_path / "core").unlink()


def saved(*threads):
    return json.dumps({"schema": 1, "arch": "x86_64", "threads": threads})


TRACES = {
    "maximum parsing depth": lambda: '{"schema": 1, "extra": ' + "[" * 100_000,
    "more than 1024 inlined calls": lambda: saved({"frames": [{"pc": "0x1", "inlined": True}] * 1025}),
    "more than 262144 threads": lambda: saved({"tid": 1, "tids": list(range(THREAD_LIMIT + 1))}),
}


@pytest.mark.parametrize("saying", TRACES)
def test_a_saved_trace_that_goes_too_far(saying):
    assert_refused("symbolize", input=TRACES[saying](), saying=saying, preexec_fn=cap)


def test_only_the_first_thousand_warnings_are_kept():
    trace = json.dumps({"schema": 1, "warnings": [f"number {number}" for number in range(5000)]})
    warnings = json.loads(run(UNSPOOL, "symbolize", "--json", input=trace).stdout)["warnings"]
    assert warnings[998:] == ["number 998", "number 999", "further warnings are left out"]


def test_the_default_limit_on_frames(tmp_path):
    machine = Machine()
    (tmp_path / "stack").write_bytes(machine.stack[:8] * 1_000_100 + machine.stack[-8:])
    dump = ["--exe", machine.program, "--memory", f"{machine.sp:x}={tmp_path / 'stack'}",
            *(f"--set-register={name}={value:x}" for name, value in machine.registers.items())]
    limited, whole = (run(UNSPOOL, "bt", *dump, *options, preexec_fn=cap).stdout
                      for options in ([], ["--max-frames", 0]))
    assert " to #999999: " in limited and "end: frame limit" in limited
    assert "#1000101 " in whole and "end: outermost" in whole


def test_a_file_that_is_truncated_under_us_does_no_harm_and_the_target_is_let_go(spawn, tmp_path):
    machine = Machine()
    program = shutil.copy(machine.program, tmp_path)
    with Stub(machine.script({"D": "OK"})) as stub:
        shell = spawn(UNSPOOL, "shell", "--remote", stub.address, "--exe", program, "--detach", stderr=subprocess.PIPE)
        shell.stdin.write("frame\n")
        shell.stdin.flush()
        assert "#0" in shell.stdout.readline()
        os.truncate(program, 0)
        assert "#0" in shell.communicate("memory pc 1\nbt\n")[0]
    assert (shell.returncode, stub.requests[-1]) == (0, "D")


@pytest.mark.plain_build
def test_an_endless_saved_trace_is_refused(spawn):
    assert_refused("symbolize", stdin=spawn("sh", "-c", "echo {; exec yes ''").stdout, saying="longer than 512 MiB")
