"""Synthesized tables reach a debugger that only connects."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.debugging import Client, Server, gdb, lldb
from support.tableless import (LIBRARY, NO_TABLES, SOURCES, frame_names, install, install_large, names_of,
                               static_program, stripped_static, symbols)
from support.tools import SERVER, UNSPOOL, compile_program, require, run

GDB = os.environ.get("UNSPOOL_GDB", "gdb")
THROUGH_THE_LIBRARY = r"callback (\?\?|sub_\w+) (\?\?|sub_\w+) library_call outer main"


def debug(program: Path, *commands: str, arguments: tuple[str, ...] = (), options: tuple[str, ...] = (),
          before: tuple[str, ...] = (), sysroot: str = "/") -> tuple[str, list[str]]:
    """What gdb prints, and the server's replies and verdicts."""
    with Server(*options, "127.0.0.1:0", program, *arguments) as server:
        text = gdb(*before, f"target remote {server.address}", *commands, program=program, sysroot=sysroot, gdb=GDB)
        assert "internal-error" not in text
        return text, server.replies() + re.findall(r".* lacks unwind tables", server.log.read_text())


def gets_through(text: str) -> bool:
    return bool(re.search(THROUGH_THE_LIBRARY, " ".join(frame_names(text))))


def pcs_in(text: str) -> list[int]:
    text = text.rpartition("(lldb) bt")[2]
    return [int(pc, 16) for pc in re.findall(r"^(?:#\d+ +| +(?:\* )?frame #\d+: )(0x\w+)", text, re.M)]


@pytest.mark.parametrize("sysroot", ["target:", "/", "/nowhere"])
@pytest.mark.parametrize("cc", ["gcc", "musl-gcc"])
def test_frames_locals_and_finish_through_a_stripped_library(tmp_path, sysroot, cc):
    if sysroot == "/nowhere":
        (tmp_path / "root").symlink_to("/")
        sysroot = tmp_path / "root"
    text, _ = debug(install(tmp_path, cc=cc), "break callback", "continue", "bt", "up 4", "info locals", "frame 3",
                    "finish", "next", "continue", sysroot=sysroot)
    assert gets_through(text) and "library_call () from " in text and "kept = 4711" in text
    assert re.search(r"in outer .*main.c:\d+\n.*library_call.*\n\d+\s+printf", text) and "exited normally" in text


def test_no_synthesis_gives_only_the_targets_files(tmp_path):
    text, replies = debug(install(tmp_path), "break callback", "continue", "bt", options=("--no-synthesis",))
    assert frame_names(text)[0] == "callback" and not gets_through(text)
    assert not [reply for reply in replies if "[unspool]" in reply]


def test_a_program_with_complete_tables_sees_no_difference(tmp_path):
    program = install(tmp_path, ("-O2",))
    session = "break callback", "continue", "bt", "finish", "stepi", "info sharedlibrary", "continue"
    (text, replies), (_, without) = (debug(program, *session, options=options) for options in ((), ("--no-synthesis",)))
    assert "tables" not in text and len(replies) == len(without)


def test_nothing_is_made_until_a_stack_needs_it(tmp_path):
    text, _ = debug(install(tmp_path), "break outer", "continue", "info sharedlibrary", "echo later\\n",
                    "break callback", "continue", "info sharedlibrary")
    before, after = text.split("later\n")
    assert LIBRARY in before and ".tables" not in before and f"{LIBRARY}.tables" in after


@pytest.mark.parametrize("moves", [["continue"], ["next", "continue"]], ids=" ".join)
def test_tables_do_not_hide_a_watchpoints_hit(tmp_path, moves):
    text, _ = debug(install(tmp_path), "break outer", "continue", "set var sink = 7", "watch sink", *moves, "bt",
                    "kill", arguments=("spin",))
    assert "Old value = 7\nNew value = 0\n" in text and gets_through(text)
    assert ("next" in moves) == ("int result = library_call" in text)


@pytest.mark.parametrize("setting", ["range-stepping on", "range-stepping off", "displaced-stepping on"])
def test_tables_can_arrive_in_the_middle_of_a_step(tmp_path, setting):
    # With no PLT, one step leads out of a line's range and into the library.
    text, replies = debug(install(tmp_path, program_flags=("-fno-plt",)), "break outer", "continue", "next", "next",
                          "next", "bt", "continue", before=(f"set {setting}",))
    assert re.search(r"printf\(\"result.*\n\d+\s+return argument;\n#0 +outer .*\n#1 .* main ", text)
    assert [reply for reply in replies if reply.startswith("T05library")] and "exited normally" in text


def test_a_held_signal_is_still_delivered(tmp_path):
    text, _ = debug(install(tmp_path, cc="musl-gcc"), "continue", "bt", "continue", arguments=("abort",))
    assert text.count("received signal SIGABRT") == 1 and "terminated with signal SIGABRT" in text
    assert "raise abort callback" in " ".join(frame_names(text)) and gets_through(text)


def test_another_threads_stack_and_non_stop_mode(tmp_path):
    for before in (), ("set non-stop on",):
        text, _ = debug(install(tmp_path, cc="musl-gcc"), "break callback", "continue", "thread 2", "bt",
                        arguments=("thread",), before=before)
        assert re.search(r"callback \?\? \?\? library_call outer \S+ \S+$", " ".join(frame_names(text)))
        assert "Backtrace stopped" not in text


def test_a_stripped_static_program(tmp_path):
    text, _ = debug(stripped_static(tmp_path), "continue", "bt", arguments=("abort",))
    assert "abort callback inner middle library_call outer main" in " ".join(names_of(pcs_in(text), static_program()))


def test_another_client_gets_only_the_programs_own_libraries(tmp_path):
    for opening, is_given in ("qSupported:qRelocInsn+", True), ("qSupported:multiprocess+", False):
        with Server("127.0.0.1:0", stripped_static(tmp_path)) as server, Client(server.port) as client:
            client.ask(opening)
            assert ("[unspool]" in client.ask("qXfer:libraries-svr4:read::0,1000")) == is_given


@pytest.mark.parametrize("features, flags, is_given", [
    ("", NO_TABLES, True), (";xmlRegisters=i386", NO_TABLES, False), ("", ("-O2",), False)])
def test_a_gdb_with_no_xml_finds_tables_as_a_debug_file(tmp_path, features, flags, is_given):
    program = install(tmp_path, flags)
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", tmp_path / LIBRARY).stdout)[1]
    path = f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    with Server("127.0.0.1:0", program, "abort") as server, Client(server.port) as client:
        client.ask(f"qSupported:qRelocInsn+{features}")
        assert client.ask("vCont;c").startswith("T06")
        reply = client.ask(f"vFile:open:{path.encode().hex()},0,0")
        assert reply.startswith("F-1") != is_given
        assert not is_given or ".debug_frame" in client.ask(f"vFile:pread:{reply[1:]},2000,0")


def test_a_real_debug_file_wins(tmp_path):
    program = install(tmp_path, (*NO_TABLES, "-g"))
    (tmp_path / "host").mkdir()
    run("cp", tmp_path / LIBRARY, tmp_path / "host")
    run("strip", tmp_path / LIBRARY)
    text, _ = debug(program, "break callback", "continue", "bt", sysroot="/nowhere",
                    before=(f"set solib-search-path {tmp_path}/host:/lib64:/lib/x86_64-linux-gnu",))
    assert frame_names(text) == ["callback", "inner", "middle", "library_call", "outer", "main"]


def test_a_large_library_is_swept_only_around_the_frames(tmp_path):
    program = install_large(tmp_path)
    text, _ = debug(program, "break callback", "continue", "bt",
                    f"remote get /[unspool]/{LIBRARY}.tables.1 {tmp_path}/got")
    assert gets_through(text) and (tmp_path / LIBRARY).stat().st_size > 1e6 > 20 * (tmp_path / "got").stat().st_size
    assert "Build ID" not in run("readelf", "-n", tmp_path / "got").stdout


def test_over_gdb_mi(tmp_path):
    program = install(tmp_path)
    commands = [f"-target-select remote | {SERVER} - {program}", "-break-insert callback", "-exec-continue",
                "-stack-list-frames", "-gdb-exit"]
    text = run(require(GDB), "-nx", "-i=mi", "-iex", "set sysroot /", program, input="\n".join(commands) + "\n").stdout
    assert text.count('*stopped,reason="breakpoint-hit"') == 1
    assert re.search(THROUGH_THE_LIBRARY, " ".join(re.findall(r'level="\d+",addr="\w+",func="([^"]+)"', text)))


def test_a_core(tmp_path):
    program = install(tmp_path, cc="musl-gcc")
    gdb("run abort", f"gcore {tmp_path}/core", program=program)
    text = gdb(f"target remote | {UNSPOOL} serve - --core {tmp_path}/core", "bt", program=program, gdb=GDB)
    assert gets_through(text)


def test_lldb_on_the_same_machine(tmp_path):
    program = install(tmp_path)
    (tmp_path / "tmp").mkdir()
    with Server("127.0.0.1:0", program, env={**os.environ, "TMPDIR": str(tmp_path / "tmp")}) as server:
        text = lldb(f"target create {program}", f"gdb-remote {server.address}", "b callback", "continue", "bt",
                    "frame select 4", "frame variable kept", "continue")
    assert gets_through(text) and f"{LIBRARY}`sub_" in text and "kept = 4711" in text
    assert "exited with status = 0" in text
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.parametrize("has_symbols", [False, True])
def test_lldb_and_a_stripped_static_program(tmp_path, has_symbols):
    whole = compile_program(*SOURCES, flags=(*NO_TABLES, "-g", "-static", "-Wl,--build-id"), cc="musl-gcc")
    run("strip", whole, "-o", tmp_path / "stripped")
    with Server("127.0.0.1:0", tmp_path / "stripped") as server:
        if has_symbols:
            (tmp_path / "stripped").unlink()  # as on a board, whose files lldb cannot open
        text = lldb(f"target create {whole if has_symbols else tmp_path / 'stripped'}", f"gdb-remote {server.address}",
                    f"b -a {symbols(whole)['callback'].start}", "continue", "bt")
    assert has_symbols or "callback inner middle library_call outer" in " ".join(names_of(pcs_in(text), whole))
    assert ("`sub_" in text, "main.c:" in text) == (not has_symbols, has_symbols)


def test_lldb_attached_to_a_stripped_static_program(tmp_path):
    program = stripped_static(tmp_path)
    with subprocess.Popen([program, "wait"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with Server("--attach", "127.0.0.1:0", process.pid) as server:
                text = lldb(f"gdb-remote {server.address}", "bt", "detach")
        finally:
            process.kill()
    assert "callback inner middle library_call outer main" in " ".join(names_of(pcs_in(text), static_program()))


def test_lldb_in_platform_mode(tmp_path):
    (tmp_path / "host").mkdir()
    program = install(tmp_path / "host")
    (tmp_path / "host" / LIBRARY).rename(tmp_path / LIBRARY)
    with Server("--listen", "127.0.0.1:0", "--server", mode=("platform",), cwd=tmp_path) as server:
        text = lldb("platform select remote-linux", f"platform connect connect://{server.address}",
                    f"target create {program}", "b callback", "run", "bt")
    assert gets_through(text)
