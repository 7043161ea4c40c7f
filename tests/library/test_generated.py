"""Backtraces through generated code: each kind of registration, and real runtimes."""
import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest

from support.caps import capped_backtrace
from support.scenes import holds_run, places, waiting
from support.tools import BUILD, ROOT, SERVER, backtrace, compile_program, functions, require, run

HERE = ROOT / "tests" / "library"
TOO_LONG = "it has more than 4194304 entries or 512 MiB"


@pytest.fixture
def start(spawn, tmp_path):
    """Starts a program and waits for its first line. Its perf map goes with the test."""
    pids = []

    def start_one(*command):
        process = spawn(*command, cwd=tmp_path)
        pids.append(process.pid)
        assert process.stdout.readline().startswith("ready")
        return process.pid

    yield start_one
    for pid in pids:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"/tmp/perf-{pid}.map")


def jit_host(kind, *flags):
    host = compile_program("library/jit_host.c", flags=["-O2", f"-I{ROOT}/include", "-lunwind", *flags])
    elf = compile_program("library/plugin.c", flags=["-O2", "-g", "-nostdlib", "-static",
                                                     "-Wl,-Ttext-segment=0x50000000,-e,plugin_call"])
    return host, kind, elf


def generated_frame(trace):
    """The one frame in generated code, and its caller."""
    thread = trace["threads"][0]
    assert thread["end"] == "outermost"
    frames = [frame for frame in thread["frames"] if not frame["inlined"]]
    [index] = [index for index, frame in enumerate(frames) if int(frame["pc"], 16) >> 20 == 0x500]
    return frames[index], frames[index + 1]


KINDS = [("block", "hot", "cfi"), ("block-emulated", "hot", "emulation"), ("gdb", "plugin_call", "cfi"),
         ("libunwind-procedure", "hot", "emulation"), ("libunwind-table", "hot", "cfi"),
         ("libunwind-ip-offset", "hot", "cfi"), ("perf-map", "hot", "emulation"), ("unregistered", None, "emulation")]


def check(trace, name, method):
    frame, caller = generated_frame(trace)
    assert (frame["function"], caller["function"], caller["method"]) == (name, "main", method)
    assert frame["module"] == ("[jit]" if name == "plugin_call" else None)
    assert trace["warnings"] == []


@pytest.mark.parametrize("kind, name, method", KINDS)
def test_live(start, kind, name, method):
    check(backtrace(start(*jit_host(kind))), name, method)


@pytest.mark.parametrize("kind, name, method", [KINDS[0], KINDS[2], KINDS[4], KINDS[6]])
def test_in_a_core(start, tmp_path, kind, name, method):
    pid = start(*jit_host(kind))
    run(require("gdb"), "-nx", "-batch", "--readnever", "-p", pid, "-ex", f"gcore {tmp_path}/core")
    check(backtrace("--core", tmp_path / "core"), name, method)


@pytest.mark.parametrize("kind, name, method", [KINDS[0], KINDS[2], KINDS[4]])
def test_remotely(start, spawn, tmp_path, kind, name, method):
    command = jit_host(kind)
    server = spawn(SERVER, "--attach", f"unix:{tmp_path}/socket", start(*command), stderr=-1)
    assert any(line.startswith("Listening") for line in server.stderr)
    check(backtrace("--remote", f"unix:{tmp_path}/socket", "--exe", command[0]), name, method)


def test_a_stripped_program_still_shows_its_blocks(start):
    frame, caller = generated_frame(backtrace(start(*jit_host("block", "-s"))))
    assert (frame["function"], caller["method"]) == ("hot", "cfi")


def test_an_object_lends_its_lines(start):
    frame, _ = generated_frame(backtrace(start(*jit_host("gdb"))))
    assert Path(frame["file"]).name == "plugin.c"
    assert Path(frame["file"]).read_text().splitlines()[frame["line"] - 1].strip() == "callback();"


@pytest.mark.plain_build
@pytest.mark.parametrize("kind, name, cause", [
    ("gdb-circular", "plugin_call", "it is circular"),
    ("block-dangling", "hot", "it leads to memory that cannot be read"),
    ("block-endless", "hot", TOO_LONG),
    ("block-future", None, "its version is not known"),
])
def test_a_broken_list_is_used_as_far_as_it_goes(start, kind, name, cause):
    trace = capped_backtrace(start(*jit_host(kind)))
    assert generated_frame(trace)[0]["function"] == name
    assert [warning.split(" is incomplete: ")[1] for warning in trace["warnings"]] == [cause]


def test_perf_maps_as_they_are_saved(start):
    pid = start(*jit_host("unregistered"))
    name = "int Hot.größe(long, char)"
    for text in ["50000040 b {}\n", "\ufeff50000040 b {}\r\n", "\n \n0x0000000050000040 0X0B {}",
                 "\t50000040\tB\t{} \n", "50000000 100 old\n50000040 b {}\n50000040 1",
                 "1 1 x\r50000040 b {}\r2 1 y", "50000040 b {}\n50000040 0 empty\n\0\0\0"]:
        Path(f"/tmp/perf-{pid}.map").write_bytes(text.format(name).encode())
        check(backtrace("--no-source", pid), name, "emulation")


def test_a_perf_map_with_no_usable_line_says_why(start):
    pid = start(*jit_host("unregistered"))
    for content, cause in ("50000040 b hot\n".encode("utf-16"), "UTF-16"), (b"50000040,b,hot\n", "START SIZE NAME"):
        Path(f"/tmp/perf-{pid}.map").write_bytes(content)
        [warning] = backtrace("--no-source", pid)["warnings"]
        assert warning.startswith(f"/tmp/perf-{pid}.map gives no names") and cause in warning
    Path(f"/tmp/perf-{pid}.map").write_text("\n")
    assert backtrace("--no-source", pid)["warnings"] == []


def test_a_runtime_that_names_nothing_is_told_how_to(start, tmp_path):
    host, *arguments = jit_host("unregistered")
    [warning] = backtrace("--no-source", start(shutil.copy(host, tmp_path / "node"), *arguments))["warnings"]
    assert "no names" in warning and "--perf-basic-prof" in warning
    assert backtrace("--no-source", start(tmp_path / "node", "perf-map", arguments[1]))["warnings"] == []


@pytest.mark.plain_build
def test_a_perf_map_past_its_limits(start):
    pid = start(*jit_host("unregistered"))
    path = Path(f"/tmp/perf-{pid}.map")
    path.write_text("0 0 none\n" + "1 1 filler\n" * (2**22 - 1) + "50000040 b hot\n50000040 b too-late\n")
    for name in "hot", None:
        trace = capped_backtrace("--no-source", pid)
        assert generated_frame(trace)[0]["function"] == name
        assert trace["warnings"] == [f"the perf map is incomplete: {TOO_LONG}"]
        os.truncate(path, 513 << 20)


def test_an_object_from_llvm_is_relocated_for_its_lines(spawn):
    program = compile_program("library/bitcode.c", cc="clang", flags=["-O2", "-g", "-c", "-emit-llvm"])
    thread = backtrace(waiting(spawn, require("lli"), "-jit-kind=mcjit", program).pid)["threads"][0]
    assert holds_run(places(thread), [("await_input", "bitcode.c", 7), ("main", "bitcode.c", 14)]), places(thread)
    assert thread["end"] == "outermost"


def test_a_perf_map_inside_a_container(start):
    if os.geteuid() != 0:
        pytest.skip("namespaces need root")
    host = compile_program("library/jit_host.c", flags=["-O2", f"-I{ROOT}/include", "-lunwind"])
    script = 'exec 3<"$0" && mount -t tmpfs none /tmp && cat <&3 >/tmp/host && chmod +x /tmp/host && ' \
        'exec /tmp/host perf-map'
    outer = start("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script, host)
    check(backtrace(Path(f"/proc/{outer}/task/{outer}/children").read_text().strip()), "hot", "emulation")


def thread_in(pid, name):
    """The main work's thread, from the first backtrace that catches it in generated code of that name."""
    for _ in range(100):
        for thread in backtrace("--no-source", pid)["threads"]:
            top = thread["frames"][0]
            if top["module"] is None and name in (top["function"] or ""):
                return thread
    pytest.fail(f"no backtrace found a thread in generated code named {name!r}")


@pytest.mark.plain_build
def test_node(start):
    # When a function leaves the interpreter depends on a background compiler. The second flag names it there too.
    pid = start(require("node"), "--perf-basic-prof", "--interpreted-frames-native-stack", HERE / "hot.js")
    thread = thread_in(pid, "hot.js")
    names = functions(thread)
    assert thread["end"] == "outermost" and "__libc_start_main" in names
    assert any(name and re.search(r"[*^~]outer ", name) for name in names), names


@pytest.mark.plain_build
@pytest.mark.parametrize("frame_pointers", "+-")
def test_jvm(start, frame_pointers):
    classes = BUILD / "tests" / "java" / frame_pointers
    run(require("javac"), "-J-XX:TieredStopAtLevel=1", "-d", classes, HERE / "Hot.java")
    pid = start(require("java"), f"-XX:{frame_pointers}PreserveFramePointer", "-XX:+UseSerialGC", "-Xbatch",
                "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Hot::*", "-cp", classes, "Hot")
    run(require("jcmd"), pid, "Compiler.perfmap")
    names = functions(thread_in(pid, "Hot.inner"))
    assert names[:2] == ["int Hot.inner(int)", "int Hot.middle(int)"] and "Interpreter" in names
    assert {thread["end"] for thread in backtrace("--no-source", pid)["threads"] if thread["name"] != "java"
            and "Compiler" not in thread["name"]} == {"outermost"}
    assert thread_in(pid, "Hot.inner")["end"] == "outermost"


@pytest.mark.plain_build
def test_a_luajit_trace_leads_to_whoever_entered_the_interpreter(start):
    thread = thread_in(start(require("luajit"), HERE / "hot.lua"), "")
    assert (thread["frames"][0]["module"], functions(thread)[1], thread["end"]) == (None, "lua_pcall", "outermost")
