"""`unspool synthesize`: each format, with the tools that read it."""
import json
import re
import struct
import subprocess
from itertools import product
from pathlib import Path

import pytest

from support.debugging import gdb, lldb
from support.ladder import copy_without_tables
from support.scenes import assert_refused, states, until
from support.tableless import (LIBRARY, NO_TABLES, SOURCES, frame_names, install, library, names_of, static_program,
                               stripped_static, symbols, synthesize)
from support.tools import UNSPOOL, compile_program, require, run

THROUGH_THE_LIBRARY = r"callback sub_\w+ sub_\w+ library_call outer main"
consumer = pytest.mark.plain_build


def fdes(file: Path) -> list[range]:
    return [range(int(start, 16), int(end, 16))
            for start, end in re.findall(r"pc=(\w+)\.\.(\w+)", run("readelf", "-wNf", file, check=False).stdout)]


def drop_sections(file: Path) -> None:
    data = bytearray(file.read_bytes())
    struct.pack_into("<Q", data, 40, 0)
    struct.pack_into("<HH", data, 60, 0, 0)
    file.write_bytes(data)


def link_debug_file(directory: Path) -> Path:
    program = install(directory)
    synthesize(directory / LIBRARY, directory / "vendor.tables")
    run("objcopy", "--add-gnu-debuglink=vendor.tables", LIBRARY, cwd=directory)
    return program


def replace_library(directory: Path, has_sections: bool = True) -> Path:
    program = install(directory)
    original = (directory / LIBRARY).rename(directory / "original")
    if not has_sections:
        drop_sections(original)
    synthesize(original, directory / LIBRARY, "elf")
    return program


PREPARE = {"debug": link_debug_file, "elf": replace_library,
           "elf, from no sections": lambda directory: replace_library(directory, has_sections=False)}


def stack_by_gdb(program: Path) -> list[str]:
    return frame_names(gdb("break callback", "run", "bt", program=program))


def stack_by_lldb(program: Path, *commands: str) -> list[str]:
    text = lldb("settings set target.disable-aslr false", "settings set symbols.enable-external-lookup true",
                f"target create {program}", "b callback", "run", *commands, "bt")
    return frame_names(text[text.rindex("(lldb) bt"):])


def stack_by_eu_stack(program: Path) -> list[str]:
    with subprocess.Popen([program, "wait"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            until(lambda: states(process.pid) == {"S"}, "the program pause")
            return frame_names(run(require("eu-stack"), "-p", process.pid, check=False).stdout)
        finally:
            process.kill()


def stack_by_valgrind(program: Path) -> list[str]:
    report = run(require("valgrind"), "-q", "--read-inline-info=no", program, "overrun").stderr
    return re.findall(r"(?:at|by) 0x\w+: (\S+)", report)


@consumer
@pytest.mark.parametrize("form, stack_by", [
    *product(["debug", "elf"], [stack_by_gdb, stack_by_lldb, stack_by_eu_stack, stack_by_valgrind]),
    *product(["elf, from no sections"], [stack_by_gdb, stack_by_eu_stack])])
def test_a_tool_unwinds_through_the_library(tmp_path, form, stack_by):
    assert re.search(THROUGH_THE_LIBRARY, " ".join(stack_by(PREPARE[form](tmp_path))))


@consumer
def test_gdb_is_lost_without_the_tables(tmp_path):
    names = stack_by_gdb(install(tmp_path))
    assert names[0] == "callback" and names[3:6] != ["library_call", "outer", "main"]


@consumer
def test_lldb_reads_the_breakpad_file(tmp_path):
    program = install(tmp_path)
    synthesize(tmp_path / LIBRARY, tmp_path / "vendor.sym", "breakpad")
    names = stack_by_lldb(program, f"target symbols add {tmp_path}/vendor.sym")
    assert re.search(THROUGH_THE_LIBRARY, " ".join(names))


def test_the_breakpad_file_repeats_the_files_own_tables(tmp_path):
    shared = library("-O2")
    synthesize(shared, tmp_path / "vendor.sym", "breakpad")
    text = (tmp_path / "vendor.sym").read_text()
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", shared).stdout)[1].upper()
    assert re.match(rf"MODULE Linux x86_64 \w{{16}}{build_id[16:32]}0 {LIBRARY}\nINFO CODE_ID {build_id}\n", text)
    function = symbols(shared)["library_call"]
    assert f"FUNC {function.start:x} {len(function):x} 0 library_call\n" in text
    assert f"STACK CFI INIT {function.start:x} {len(function):x} .cfa: $rsp 8 + .ra: .cfa -8 + ^\n" in text


@consumer
def test_perf_unwinds_through_the_copy(tmp_path):
    program = replace_library(tmp_path)
    data = tmp_path / "perf.data"
    recorded = run(require("perf"), "record", "-N", "-e", "cpu-clock:u", "-F", "200", "--call-graph", "dwarf",
                   "-o", data, program, "spin", check=False)
    if recorded.returncode:
        pytest.skip("this kernel does not let perf record")
    script = run("perf", "script", "-i", data, "--no-inline", "-F", "ip,sym").stdout
    stacks = [" ".join(sample.split()[1::2]) for sample in script.split("\n\n") if "callback" in sample]
    assert len(stacks) > 3 and all(re.search(THROUGH_THE_LIBRARY, stack) for stack in stacks), script[:2000]


def test_backtrace_gets_through_the_copy(tmp_path):
    def depth(prepare, name):
        (tmp_path / name).mkdir()
        return run(prepare(tmp_path / name), "backtrace").stdout
    with_tables = depth(lambda directory: install(directory, ("-O2",)), "built")
    assert depth(replace_library, "copy") == with_tables != depth(install, "bare")


@pytest.mark.parametrize("flags", [("-O2",), ("-O2", "-static"), ("-O2", "-static-pie"), ("-O2", "-no-pie", "-s")])
def test_a_copy_runs_as_the_original_and_still_catches_exceptions(tmp_path, flags):
    program = compile_program("programs/tableless/throws.cc", flags=flags, cc="g++")
    synthesize(program, tmp_path / "copy", "elf")
    original, copy = run(program, check=False), run(tmp_path / "copy", check=False)
    assert (copy.returncode, copy.stdout) == (original.returncode, original.stdout) == (7, "unwound\ncaught 42 0\n")
    assert (tmp_path / "copy").read_bytes()[64:program.stat().st_size] == program.read_bytes()[64:]
    assert set(fdes(program)) < set(fdes(tmp_path / "copy"))


def test_rows_go_only_where_the_file_has_none_and_symbols_beside_its_own(tmp_path):
    program = static_program()
    report = synthesize(program, tmp_path / "tables")
    own, added = fdes(program), fdes(tmp_path / "tables")
    assert own and len(added) > 50
    assert not [(old, new) for old in own for new in added if old.start < new.stop and new.start < old.stop]
    assert symbols(program).items() <= symbols(tmp_path / "tables").items()
    after, before = map(float, re.findall(r"(\S+)%", report))
    assert before < 20 and after > 99


def test_discovered_functions_are_the_real_ones(tmp_path):
    synthesize(stripped_static(tmp_path), tmp_path / "tables")
    found = symbols(tmp_path / "tables")
    real = {function.start for function in symbols(static_program()).values()}
    starts = {function.start for function in found.values()}
    # The extra ones are dead code after calls that do not return, and assembly whose symbols have no type.
    assert len(starts & real) > 0.97 * len(real) and len(starts - real) < 0.15 * len(real)
    assert all(name in (f"sub_{function.start:x}", "__restore_rt") for name, function in found.items())


@consumer
def test_a_stack_crosses_a_signal_frame_and_ends_at_its_root(tmp_path):
    program = stripped_static(tmp_path)
    synthesize(program, tmp_path / "tables")
    text = gdb(f"add-symbol-file {tmp_path}/tables", "handle SIGUSR1 nostop", "set backtrace past-entry on",
               f"break *{symbols(static_program())['on_signal'].start}", "run signal", "bt", program=program)
    pcs = [int(pc, 16) for pc in re.findall(r"^#\d+ +(0x\w+)", text, re.M)]
    assert frame_names(text)[1] == "<signal handler called>" and "stopped" not in text
    assert "raise callback inner middle library_call outer main" in " ".join(names_of(pcs, static_program()))
    assert len(pcs) < 14 and 0 not in pcs


@pytest.mark.cross
@pytest.mark.plain_build
@pytest.mark.parametrize("triple, emulator", [
    ("aarch64-linux-gnu", "aarch64"), ("arm-linux-gnueabihf", "arm"), ("riscv64-linux-gnu", "riscv64"),
    ("powerpc64-linux-gnu", "ppc64"), ("mips-linux-gnu", "mips"), ("hppa-linux-gnu", "hppa")])
def test_every_format_for_another_cpu(tmp_path, triple, emulator):
    program = stripped_static(tmp_path, f"{triple}-gcc")
    for form in "debug", "elf", "breakpad":
        assert float(re.search(r"cover (\S+)%", synthesize(program, tmp_path / form, form))[1]) > 97
    assert run(require(f"qemu-{emulator}"), tmp_path / "elf").stdout == run(static_program()).stdout
    assert len(fdes(tmp_path / "debug")) == len(fdes(tmp_path / "elf")) > 500
    assert (tmp_path / "breakpad").read_text().count("STACK CFI INIT") > 500


@pytest.mark.cross
@pytest.mark.plain_build
@pytest.mark.parametrize("signing, gets_through", [("pac-ret", True), ("pac-ret+b-key", False)])
def test_backtrace_in_a_copy_that_signs_its_return_addresses(tmp_path, signing, gets_through):
    def depth(program):
        return run(require("qemu-aarch64"), "-cpu", "max,pauth-impdef=on", program, "backtrace").stdout.split()[0]
    flags = ("-O2", "-static", "-pthread", "-Wl,--eh-frame-hdr", f"-mbranch-protection={signing}")
    whole, bare = (compile_program(*SOURCES, flags=(*flags, *more), cc="aarch64-linux-gnu-gcc")
                   for more in ((), NO_TABLES))
    synthesize(bare, tmp_path / "copy", "elf")
    assert depth(whole) != depth(bare)
    assert depth(tmp_path / "copy") == depth(whole if gets_through else bare)


@pytest.mark.cross
def test_a_copy_of_firmware_flashes_the_same_bytes(tmp_path):
    flags = ("-Os", "-mthumb", "-mcpu=cortex-m3", "-nostdlib", "-Wl,-Ttext=0x8000000,-e,library_call")
    firmware = copy_without_tables(compile_program("programs/tableless/library.c", flags=flags, cc="arm-none-eabi-gcc"),
                                   tmp_path / "firmware", strip=True)
    synthesize(firmware, tmp_path / "copy", "elf")
    segments = [re.findall(r"LOAD.*", run("readelf", "-lW", file).stdout) for file in (firmware, tmp_path / "copy")]
    assert segments[0] == segments[1] and len(fdes(tmp_path / "copy")) == 3
    assert all(function.start % 2 for function in symbols(tmp_path / "copy").values())


@pytest.mark.parametrize("flags", [NO_TABLES, ("-O2",)], ids=["by search", "by table"])
def test_our_own_trace_shows_a_stripped_function_by_its_start(tmp_path, flags):
    program = install(tmp_path, (*flags, "-s"))
    starts = [symbols(library(*flags))[name].start for name in ("inner", "middle")]
    saved = run(UNSPOOL, "bt", "--json", "--", program, "abort", check=False, cwd=tmp_path).stdout
    frames = [frame for frame in json.loads(saved)["threads"][0]["frames"] if frame["module"].endswith(LIBRARY)]
    assert [frame["function"] for frame in frames] == [None, None, "library_call"]
    assert [int(frame["function_start"], 16) - int(frame["pc"], 16) + int(frame["offset"], 16)
            for frame in frames if "function_start" in frame] == starts
    (tmp_path / LIBRARY).unlink()
    text = run(UNSPOOL, "symbolize", input=saved).stdout
    assert re.findall(rf"sub_(\w+)\+0x\w+ +{LIBRARY}", text) == [f"{start:x}" for start in starts]


def test_a_file_needs_no_build_id_and_output_can_be_a_pipe(tmp_path):
    shared = library(*NO_TABLES, "-s", "-Wl,--build-id=none")
    synthesize(shared, tmp_path / "tables")
    piped = subprocess.run([UNSPOOL, "synthesize", shared, "-o", "-"], capture_output=True, check=True)
    assert piped.stdout == (tmp_path / "tables").read_bytes() and b"Tables now cover" in piped.stderr
    assert "library_call" in symbols(tmp_path / "tables")


def test_what_is_refused_leaves_no_output(tmp_path):
    data = library(*NO_TABLES).read_bytes()
    inputs = {"not an ELF file": b"text\n" * 40, "SPARC": data[:18] + struct.pack("<H", 43) + data[20:],
              "not a linked program": data[:16] + struct.pack("<H", 1) + data[18:], "truncated": data[:0x1100]}
    for saying, contents in inputs.items():
        (tmp_path / "input").write_bytes(contents)
        assert_refused("synthesize", tmp_path / "input", "-o", tmp_path / "output", saying=saying)
    (tmp_path / "input").write_bytes(data)
    assert_refused("synthesize", tmp_path / "input", "-o", tmp_path / "absent" / "output", saying="No such file")
    assert_refused("synthesize", tmp_path / "input", "-o", tmp_path / "input", saying="overwritten", status=2)
    assert_refused("synthesize", tmp_path / "input", saying="-o FILE", status=2)
    assert_refused("synthesize", tmp_path / "input", "-o", "x", "--format", "pe", saying="breakpad", status=2)
    assert [file.name for file in tmp_path.iterdir()] == ["input"] and (tmp_path / "input").read_bytes() == data
