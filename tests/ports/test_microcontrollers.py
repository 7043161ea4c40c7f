"""The instruction sets of small chips, which have no core files: dumps, and Zcmt's table of jumps. test_variants.py has
their audits and tables."""
import re
import shutil
import socket
import struct
import subprocess

import pytest

from support.chips import RISCV_REGISTERS
from support.debugging import Client
from support.tools import backtrace, require, run
from truth.elf import Elf
from truth.synthesized import recording_of

pytestmark = [pytest.mark.cross, pytest.mark.plain_build]
REGISTERS = {"riscv32-zcmp": RISCV_REGISTERS, "riscv32-e": RISCV_REGISTERS[:16] + ["-"] * 16 + ["pc"],
             "xtensa-call0-Os": ["a0", "sp", *(f"a{number}" for number in range(2, 16)), "pc"]}
FIRST_CALL_ENTRY = 32


def dump(recording, truth, names, directory, **changes):
    ours, theirs = socket.socketpair()
    with theirs:
        stub = subprocess.Popen(recording.stub_command("stripped", [truth]), stdin=theirs, stdout=theirs)
    with stub, Client(ours) as client:
        client.ask("?")
        registers = dict(zip(names, struct.unpack_from(f"<{len(names)}I", bytes.fromhex(client.ask("g")))))
        stack = b""
        while re.fullmatch("(..)+", reply := client.ask(f"m{registers['sp'] + len(stack):x},100")):
            stack += bytes.fromhex(reply)
    (directory / "stack").write_bytes(stack)
    return ["--memory", f"{registers['sp']:#x}={directory / 'stack'}",
            *(f"--set-register={'a1' if name == 'sp' and 'a15' in names else name}={value:#x}"
              for name, value in (registers | changes).items() if name != "-")]


def pcs(*arguments):
    thread, = backtrace(*arguments)["threads"]
    return [int(frame["pc"], 16) for frame in thread["frames"]]


@pytest.mark.parametrize("name", REGISTERS)
def test_a_dump_of_a_stripped_program(name, tmp_path):
    recording = recording_of(name)
    exact = {stop.number for stop in recording.replay("stripped").stops if stop.verdict == "exact"}
    truths = [truth for truth in recording.truths(one_in=200) if truth.number in exact][:5]
    assert len(truths) == 5
    for truth in truths:
        options = dump(recording, truth, REGISTERS[name], tmp_path)
        assert truth.verdict(pcs("--exe", recording.file("stripped"), *options)) == "exact", truth


def through_table(recording, directory):
    """No linker in Debian makes the table. Short calls and jumps between functions are as long as Zcmt's, so the copy
    that has them replaced runs as the recording did. Gives each call's target, by its return address."""
    listing = run(require("llvm-objdump-19"), "-d", "-M", "no-aliases", "--mattr=+zcmp", recording.file("built")).stdout
    shutil.copytree(recording.root("stripped"), recording.root("zcmt"), dirs_exist_ok=True)
    elf = Elf(recording.file("stripped"))
    jumps, calls, targets = [], [], {}
    for place, kind, target in re.findall(r"^ *(\w+): \w+ +\t(c\.j|c\.jal)\t0x(\w+) <\w+>$", listing, re.M):
        entries, first = (calls, FIRST_CALL_ENTRY) if kind == "c.jal" else (jumps, 0)
        entries += {int(target, 16)} - set(entries)
        load = next(load for load in elf.segments if 0 <= int(place, 16) - load.address < load.size)
        struct.pack_into("<H", elf.data, int(place, 16) - load.address + load.offset,
                         0xa002 | (first + entries.index(int(target, 16))) << 2)
        targets |= {int(place, 16) + 2: int(target, 16)} if kind == "c.jal" else {}
    assert 0 < len(jumps) <= FIRST_CALL_ENTRY < len(targets)
    table = jumps + [0] * (FIRST_CALL_ENTRY - len(jumps)) + calls
    (directory / "table").write_bytes(struct.pack(f"<{len(table)}I", *table))
    (directory / "without-table").write_bytes(elf.data)
    run(require("llvm-objcopy-19"), f"--add-section=.riscv.jvt={directory / 'table'}", directory / "without-table",
        recording.file("zcmt"))
    return targets


def test_calls_and_jumps_through_zcmts_table(tmp_path):
    recording = recording_of("riscv32-zcmp")
    targets = through_table(recording, tmp_path)
    score = recording.replay("zcmt")
    assert score.holds_floors(), "\n".join([str(score), *score.misses(15)])

    # A return address that is left over from the call of another function is no frame.
    truth = next(truth for truth in recording.truths(one_in=1)
                 if len(truth.pcs) > 1 and targets.get(truth.pcs[1]) == truth.pcs[0])
    stale = next(address for address, target in targets.items() if target != truth.pcs[0])
    options = dump(recording, truth, RISCV_REGISTERS, tmp_path, ra=stale)
    assert pcs("--exe", tmp_path / "without-table", *options)[:2] == [truth.pcs[0], stale]
    assert pcs("--exe", recording.file("zcmt"), *options) == truth.pcs[:1]
