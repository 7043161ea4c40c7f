"""Code in a mode that no decoder knows ends a trace with the name of that mode."""
import struct

import pytest

from ports.crashes import CALLS, crash
from support.scenes import assert_refused
from support.tools import backtrace, functions
from truth.corpus import BARE_MIPS, cross

pytestmark = pytest.mark.cross
BARE = "-O2 -static -nostdlib -ffreestanding -fno-pie"


def set_bits(file, offset, bits, order, cleared=0):
    data = bytearray(file.read_bytes())
    struct.pack_into(order + "I", data, offset, struct.unpack_from(order + "I", data, offset)[0] & ~cleared | bits)
    file.write_bytes(data)


def assert_ends_naming(name, core, program):
    thread, = backtrace("--core", core, "--exe", program)["threads"]
    assert (len(thread["frames"]), thread["end"]) == (1, "no-method") and name in thread["end_detail"], thread


def test_mips_release_6_has_only_its_tables(tmp_path):
    program = cross("mipsel-r6", f"-O2 -march=mips32r6 {BARE_MIPS}", emulator_options="-cpu mips32r6-generic")
    core, stripped, built = crash(program, tmp_path)
    assert_ends_naming("MIPS release 6", core, stripped)
    assert functions(backtrace("--core", core, "--exe", built)["threads"][0])[:4] == CALLS


@pytest.mark.parametrize("cpu, flags, offset, bits, cleared, name", [
    ("mips", BARE_MIPS, 36, 0x2000, 0xf000, "o64"), ("mips", BARE_MIPS, 36, 0x4000, 0xf000, "embedded ABI"),
    ("mips64", BARE_MIPS, 48, 0x02000000, 0, "64-bit microMIPS"), ("mips64", BARE_MIPS, 48, 0x04000000, 0, "MIPS16"),
    ("ppc", BARE, 52 + 24, 0x10000000, 0, "PowerPC VLE")], ids=lambda value: "" if "-static" in str(value) else None)
def test_a_file_can_reveal_the_mode(cpu, flags, offset, bits, cleared, name, tmp_path):
    """By the flags of its header or its first segment. No compiler in Debian makes a Linux program of these."""
    core, stripped, _ = crash(cross(f"{cpu}-bare", f"-O2 {flags}"), tmp_path)
    set_bits(stripped, offset, bits, ">", cleared)
    assert_ends_naming(name, core, stripped)


@pytest.mark.parametrize("cpu, status, bits, cleared, name", [
    ("arm", 72 + 16 * 4, 1 << 24, 1 << 5, "Jazelle"), ("arm", 72 + 16 * 4, 1 << 24 | 1 << 5, 0, "ThumbEE"),
    ("aarch64", 112 + 33 * 8, 1 << 4, 0, "AArch32")])
def test_a_status_register_can_reveal_it(cpu, status, bits, cleared, name, tmp_path):
    core, _, built = crash(cross(f"{cpu}-plain", "-O2 -static"), tmp_path)
    set_bits(core, core.read_bytes().index(b"\1\0\0\0CORE\0") + 12 + status, bits, "<", cleared)
    assert_ends_naming(name, core, built)


@pytest.mark.parametrize("machine, order, name", [(249, "<", "nanoMIPS"), (40, ">", "big-endian ARM"), (62, "<", "x32"),
                                                  (183, "<", "ILP32"), (20, "<", "little-endian PowerPC")])
def test_a_whole_program_of_another_kind_is_refused_by_name(machine, order, name, tmp_path):
    for kind, command in (4, ("bt", "--core")), (2, ("audit",)):
        ident = b"\x7fELF\1" + (b"\1" if order == "<" else b"\2") + b"\1"
        header = struct.pack(order + "16sHHIIIIIHHHHHH", ident, kind, machine, 1, 0, 52, 0, 0, 52, 32, 1, 40, 0, 0)
        (tmp_path / "file").write_bytes(header + bytes(32))
        assert_refused(*command, tmp_path / "file", saying=name)
