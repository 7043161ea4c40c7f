"""A debugger gets the files that a program runs, whatever a deploy has put in their place."""
import os
import re
import shutil

import pytest

from support.debugging import Client, Server, gdb, hex_text, lldb
from support.tools import compile_program, run

LOADER = "/lib64/ld-linux-x86-64.so.2"


def deploy(folder, build, placement="-pie"):
    """As a package manager does: each file is written beside the old one, and renamed over it."""
    flags = ("-O1", "-g", f"-DBUILD={build}")
    library = compile_program("programs/deployed.c", name="libdeployed.so",
                              flags=(*flags, "-DLIBRARY", "-shared", "-fPIC", "-Wl,-soname,libdeployed.so"))
    program = compile_program("programs/deployed.c", flags=(*flags, placement, library, "-Wl,-rpath,$ORIGIN"))
    for source, name in ((program, "program"), (library, f"libdeployed.so.{build}")):
        shutil.copy(source, folder / "new")
        os.rename(folder / "new", folder / name)
    os.symlink(f"libdeployed.so.{build}", folder / "new")
    os.rename(folder / "new", folder / "libdeployed.so")


@pytest.fixture(params=["kept", "removed"])
def outdated(request, spawn, tmp_path):
    """A process of build 1, after build 2 was deployed and the old library was kept or removed."""
    if request.param == "removed" and os.geteuid() != 0:
        pytest.skip("only root may open a library that has been removed")
    placement = "-pie" if request.param == "kept" else "-no-pie"
    deploy(tmp_path, 1, placement)
    target = spawn(tmp_path / "program")
    assert target.stdout.readline() == "1\n"
    deploy(tmp_path, 2, placement)
    if request.param == "removed":
        (tmp_path / "libdeployed.so.1").unlink()
    yield target
    assert target.communicate("\n")[0].split()[-1] == "1" and target.returncode == 0


def attached(target):
    return Server("127.0.0.1:0", target.pid, mode=["--attach"])


@pytest.mark.parametrize("reads_list", ["auto", "off"])
def test_gdb_reads_the_running_build(outdated, reads_list):
    """A gdb with no XML support never reads the server's list of libraries."""
    with attached(outdated) as server:
        output = gdb(f"set remote library-info-svr4-packet {reads_list}", f"target remote {server.address}",
                     "info functions _of_build_", "break answer",
                     f"shell echo >/proc/{outdated.pid}/fd/0", "continue", "detach", sysroot="target:")
    assert sorted(re.findall(r"\w+_of_build_\d", output)) == ["library_of_build_1", "program_of_build_1"]
    assert "Breakpoint 1, answer" in output


def test_gdb_with_files_of_its_own_gets_no_new_build(outdated):
    with attached(outdated) as server:
        output = gdb(f"target remote {server.address}", "info functions _of_build_", "detach")
        server.expect(r"warning: the program runs .*/program \(deleted\)")
    assert "All functions matching" in output and "_of_build_2" not in output


def test_lldb_reads_the_running_build(outdated):
    with Server("--multi", "127.0.0.1:0") as server:
        output = lldb("platform select remote-linux", f"platform connect connect://{server.address}",
                      f"process attach --pid {outdated.pid}", "image lookup -r -s _of_build_", "detach")
    assert set(re.findall(r"\w+_of_build_\d", output)) == {"library_of_build_1", "program_of_build_1"}


def test_lldb_on_the_same_machine_reads_the_running_build(outdated):
    """It would open the program by the name that its own /proc gives."""
    with attached(outdated) as server:
        print(file=outdated.stdin, flush=True)
        output = lldb(f"gdb-remote {server.address}", "image lookup -r -s _of_build_", "b program_of_build_1",
                      "b answer", "continue", "continue", "expression (int)getpid()", "detach")
    assert outdated.stdout.readline() == "1\n"
    assert set(re.findall(r"\w+_of_build_\d", output)) == {"library_of_build_1", "program_of_build_1"}
    assert output.count("stop reason = breakpoint") == 2 and f"= {outdated.pid}\n" in output, output


def test_lldb_on_the_same_machine_may_be_given_the_running_build(outdated, tmp_path):
    shutil.copy(f"/proc/{outdated.pid}/exe", tmp_path / "saved")
    with attached(outdated) as server:
        output = lldb(f"target create {tmp_path / 'saved'}", f"gdb-remote {server.address}", "bt", "detach")
    assert "`main" in output and "`_start" in output


@pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="needs root")
def test_the_dynamic_linker_is_the_mapped_one(spawn, tmp_path):
    loader = tmp_path / "loader"
    shutil.copy(LOADER, loader)
    (tmp_path / "wait.c").write_text('#include <stdio.h>\nint main(void) { puts(""); fflush(0); return getchar(); }')
    run("gcc", tmp_path / "wait.c", f"-Wl,--dynamic-linker={loader}", "-o", tmp_path / "wait")
    target = spawn(tmp_path / "wait")
    target.stdout.readline()
    loader.unlink()
    loader.write_text("the new one")
    with attached(target) as server, Client(server.port) as client:
        assert client.ask(f"vFile:open:{hex_text(loader)},0,0") == "F1"
        assert client.ask("vFile:pread:1,4,0").endswith(";\x7fELF")


def test_no_breakpoint_goes_inside_an_instruction(outdated):
    """A debugger may have been given the new file."""
    with attached(outdated) as server:
        code = gdb(f"target remote {server.address}", "disassemble program_of_build_1", "disconnect", sysroot="target:")
        starts = [int(address, 16) for address in re.findall(r"^ +(0x\w+) <\+", code, re.M)]
        assert len(starts) > 5
        with Client(server.port) as client:
            assert client.ask("?").startswith("T")
            assert [at for at in range(starts[0], starts[-1] + 1) if client.ask(f"Z0,{at:x},1") == "OK"] == starts
        server.expect("refused a breakpoint at .*: it is inside an instruction")
