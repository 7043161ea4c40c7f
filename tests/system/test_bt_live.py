"""`unspool bt PID`: right stacks, and a target that is left as it was found."""
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.scenes import (assert_refused, assert_whole, holds_run, scenes, states, status_field, until, waiting)
from support.tools import UNSPOOL, backtrace, compile_program, functions, require, run

NESTED_PYTHON = """
import sys, threading, time
def nest(depth, block):
    return sorted([0], key=lambda _: nest(depth - 1, block)) if depth else block()
for block in (threading.Event().wait, lambda: time.sleep(1000), threading.Condition(threading.Lock()).acquire):
    threading.Thread(target=nest, args=(3, lambda block=block: [block(), block()]), daemon=True).start()
nest(5, lambda: [print("ready", flush=True), print(sys.stdin.readline(), flush=True)])
"""


def assert_runs_on(process):
    process.stdin.write("x")
    process.stdin.flush()
    assert process.stdout.readline() == "echo\n"
    assert status_field(process.pid, "TracerPid") == "0"


def test_python_has_the_addresses_that_eu_stack_finds(spawn):
    process = waiting(spawn, "/usr/bin/python3", "-c", NESTED_PYTHON)

    def addresses():
        return {thread["tid"]: [int(frame["pc"], 16) for frame in thread["frames"] if not frame["inlined"]]
                for thread in backtrace("--strict", "--no-source", process.pid)["threads"]}

    def theirs():
        stacks = run(require("eu-stack"), "-q", "-n", 0, "-p", process.pid).stdout.split("TID ")[1:]
        return {int(stack.split(":")[0]): [int(pc, 16) for pc in re.findall(r"#\d+ +(0x\w+)", stack)]
                for stack in stacks}

    def settled(take):
        """A thread that was stopped in a system call takes a moment to enter it again."""
        until(lambda: states(process.pid) == {"S"}, "every thread block")
        return take()

    until(lambda: settled(addresses) == settled(addresses), "the threads reach their last calls")
    ours = settled(addresses)
    assert len(ours) == 4 and all(len(stack) > 15 for stack in ours.values())
    assert ours == settled(theirs)
    assert process.communicate("still here")[0] == "still here\n"


def test_epoll_wait_sees_no_eintr(spawn):
    process = waiting(spawn, scenes(), "epoll")
    for _ in range(3):
        assert_whole(backtrace("--no-source", process.pid)["threads"][0], "epoll_wait", "await_epoll")
    assert process.communicate("x")[0] == "input\n"


def test_threads_have_names_and_the_given_one_comes_first(spawn):
    process = waiting(spawn, scenes(), "workers", 3)
    trace = backtrace(process.pid)
    assert (trace["schema"], trace["arch"], trace["pid"], trace["warnings"]) == (1, "x86_64", process.pid, [])
    assert [thread["name"] for thread in trace["threads"]] == ["scenes", "worker", "worker", "worker"]
    assert all(thread["end"] == "outermost" for thread in trace["threads"])
    last = trace["threads"][-1]["tid"]
    assert backtrace("--no-source", last)["threads"][0]["tid"] == last
    only, = backtrace("--no-source", "--thread", last, process.pid)["threads"]
    assert only["tid"] == last and "worker" in functions(only)
    assert_runs_on(process)


def test_offsets_are_what_addr2line_takes(spawn):
    process = waiting(spawn, scenes(), "read")
    trace = backtrace("--no-source", process.pid)
    frame = next(frame for frame in trace["threads"][0]["frames"] if frame["function"] == "library_entry")
    module = next(module for module in trace["modules"] if module["path"] == frame["module"])
    assert int(frame["offset"], 16) + int(module["load_bias"], 16) == int(frame["pc"], 16)
    assert run("addr2line", "-fe", frame["module"], frame["offset"]).stdout.startswith("library_entry\n")
    assert module["build_id"] in run("readelf", "-n", frame["module"]).stdout
    assert not any(frame["inlined"] or frame["file"] for frame in trace["threads"][0]["frames"])


def test_a_stopped_process_stays_stopped(spawn):
    process = waiting(spawn, scenes(), "workers", 2)
    process.send_signal(signal.SIGSTOP)
    until(lambda: states(process.pid) == {"T"}, "the stop")
    assert_whole(backtrace("--no-source", process.pid)["threads"][0], "await_input", "with_workers")
    until(lambda: states(process.pid) == {"T"}, "it still stopped")
    process.send_signal(signal.SIGCONT)
    assert_runs_on(process)


def test_a_vfork_parent_neither_hangs_us_nor_stops_later(spawn):
    process = spawn(scenes(), "vfork")
    assert process.stdout.readline() == "ready\n"
    until(lambda: states(process.pid) == {"D"}, "the uninterruptible sleep")
    thread, = backtrace("--no-source", process.pid)["threads"]
    assert_whole(thread, "hold_in_vfork")
    assert "uninterruptible" in thread["note"]

    # The shell is still there when the parent wakes.
    shell = spawn(UNSPOOL, "shell", "--no-source", process.pid)
    shell.stdin.write("continue\n")
    shell.stdin.flush()
    assert "Running" in shell.stdout.readline()
    process.stdin.write("x")
    process.stdin.flush()
    assert process.stdout.readline() == "resumed\n"


def test_a_process_whose_leader_has_exited(spawn):
    process = waiting(spawn, scenes(), "lose-leader", 2)
    until(lambda: status_field(process.pid, "State") == "Z", "the leader exit")
    threads = backtrace("--no-source", process.pid)["threads"]
    assert [("worker" in functions(thread), thread["end"]) for thread in threads] == [(True, "outermost")] * 2


def test_threads_that_come_and_go(spawn):
    process = spawn(scenes(), "churn")
    process.stdout.readline()
    for _ in range(20):
        assert "churn" in functions(backtrace("--no-source", process.pid)["threads"][0])
    assert status_field(process.pid, "State") in "RSD" and status_field(process.pid, "TracerPid") == "0"


def test_a_process_that_keeps_calling_exec_from_a_thread(spawn, tmp_path):
    log = tmp_path / "log"
    process = spawn(scenes(), "exec", 30, stdout=open(log, "w"))
    for _ in range(25):
        result = run(UNSPOOL, "bt", "--no-source", process.pid, check=False, timeout=60)
        assert result.returncode == 0, result.stderr
    size = log.stat().st_size
    until(lambda: log.stat().st_size > size, "the program go on")


def test_methods_explain_strict_and_the_frame_limit(spawn):
    process = waiting(spawn, scenes(), "read")
    thread, = backtrace("--no-source", "--explain", "--methods", "CFI", process.pid)["threads"]
    assert {frame["method"] for frame in thread["frames"][1:]} == {"cfi"}
    assert all("cfa=" in frame["explain"] for frame in thread["frames"][:-1])
    thread, = backtrace("--no-source", "--methods", "frame-pointer", process.pid)["threads"]
    assert "cfi" not in {frame["method"] for frame in thread["frames"]}

    thread, = backtrace("--no-source", "--max-frames=3", process.pid)["threads"]
    assert (len(thread["frames"]), thread["end"]) == (3, "frame-limit")
    assert run(UNSPOOL, "bt", "--no-source", "--strict", "--max-frames", 3, process.pid, check=False).returncode == 3
    assert run(UNSPOOL, "bt", "--no-source", "--strict", process.pid, check=False).returncode == 0


def test_registers_are_those_of_each_frame(spawn):
    process = waiting(spawn, scenes(), "read")
    frames = backtrace("--no-source", "--registers", process.pid)["threads"][0]["frames"]
    assert all((frame["registers"]["rip"], frame["registers"]["rsp"]) == (frame["pc"], frame["sp"]) for frame in frames)
    assert frames[0]["registers"]["rdx"] == "0x1" and "rdx" not in frames[1]["registers"]


def test_a_32_bit_process(spawn):
    process = waiting(spawn, scenes("-g", "-static", cc="i686-linux-gnu-gcc"), "read")
    trace = backtrace(process.pid)
    assert trace["arch"] == "i386"
    assert_whole(trace["threads"][0], "await_input")


def test_no_such_process_or_thread(spawn):
    assert_refused("bt", 2**22 + 1, saying="no such process")
    process = waiting(spawn, scenes(), "read")
    assert_refused("bt", "--thread", os.getpid(), process.pid, saying=f"has no thread {os.getpid()}")
    process.kill()
    until(lambda: status_field(process.pid, "State") == "Z", "the exit")
    assert_refused("bt", process.pid, saying="zombie")


def test_another_tracer_is_named(spawn):
    tracer = spawn(UNSPOOL, "bt", "--", "sh", "-c", "echo $$; read line")
    pid = tracer.stdout.readline().strip()
    assert_refused("bt", pid, saying=rf"already traced by process {tracer.pid} \(unspool\)")


@pytest.fixture
def public_directory():
    if os.geteuid() != 0:
        pytest.skip("changing user needs root")
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


def test_another_users_process_is_refused(spawn, public_directory):
    process = waiting(spawn, scenes(), "read")
    result = run(shutil.copy(UNSPOOL, public_directory), "bt", process.pid, user=65534, check=False)
    assert result.returncode == 1 and re.fullmatch(r"unspool: .*another user \(uid 0\)\n", result.stderr)
    assert_runs_on(process)


@pytest.mark.plain_build
def test_an_unprivileged_user_reads_a_deleted_executable(spawn, public_directory):
    program = shutil.copy(scenes(), public_directory)
    user = {"user": 65534, "group": 65534}
    process = waiting(spawn, program, "read", **user)
    os.unlink(program)
    text = run(shutil.copy(UNSPOOL, public_directory), "bt", "--strict", process.pid, **user).stdout
    assert holds_run(re.findall(r"0x\w+  (\w+)", text), ["await_input", "perform", "library_hidden"])


@pytest.mark.parametrize("arguments, saying", [
    ((), "give a target"),
    (("twelve",), "not a process id"),
    (("1", "--core", "a"), "only one target"),
    (("--thread", "1", "1", "2"), "belongs to one process"),
    (("--tree", "--core", "a"), "--tree does not apply to a core"),
    (("--source-map", "/src", "1"), "takes FROM=TO"),
    (("--core", "a", "--", "true"), "only one target"),
    (("--",), "needs a program"),
    (("--colour", "1"), "unknown option '--colour'"),
    (("--rate", "5", "1"), "does not apply"),
    (("--json=yes", "1"), "takes no value"),
    (("--methods", "cfi,luck", "1"), "unknown method 'luck'"),
    (("--max-frames", "-1", "1"), "takes a number"),
    (("--core",), "needs a value"),
    (("--memory", "zz=file", "--exe", "file"), "ADDRESS=FILE"),
    (("--set-register", "pc=0"), "with --exe"),
    (("--baud", "9600", "--core", "file"), "--baud does not apply to a core"),
    (("--set-register", "pc=0", "1"), "does not apply to a process"),
    (("--thread", "1", "--", "true"), "does not apply to a program"),
    (("--arch", "vax", "--remote", "unix:none"), "no CPU named 'vax'; the CPUs are x86_64, .*cortex-m"),
])
def test_usage_errors(arguments, saying):
    assert_refused("bt", *arguments, saying=saying, status=2)


def test_options_as_people_type_and_save_them(spawn):
    pid = waiting(spawn, scenes(), "read").pid
    expected = run(UNSPOOL, "bt", "--no-source", "--methods", "cfi,emulation", "--max-frames", 3, pid).stdout
    for words in (["--No-Source", "--METHODS=CFI, Emulation", "--max-frames=0X3", f"{pid}\r"],
                  ["--methods", "cfi,emulation\r", "--thread", f" {pid}\n", "--max-frames", 3, pid, "--no-source\r"],
                  ["--no-source", f"  {pid}", "--max-frames", "3", "\r"]):
        assert run(UNSPOOL, "BT", *words).stdout == expected


@pytest.mark.plain_build
@pytest.mark.parametrize("scope, user", [("1", 65534), ("3", 0)])
def test_yama_is_named(spawn, public_directory, scope, user):
    """The kernel need not have Yama: its setting is shown in a mount namespace, and the refusal comes from seccomp."""
    if run("unshare", "--mount", "true", check=False).returncode:
        pytest.skip("mount namespaces are not allowed")
    process = waiting(spawn, shutil.copy(scenes(), public_directory), "read", user=user, group=user)
    prepare = 'mount -t tmpfs none $0 && mkdir $0/yama && echo "$1" >$0/yama/ptrace_scope && shift && exec "$@"'
    result = run("unshare", "--mount", "sh", "-c", prepare, "/proc/sys/kernel", scope,
                 compile_program("programs/deny_ptrace.c"), user, shutil.copy(UNSPOOL, public_directory), "bt",
                 "--registers", process.pid, check=False)
    assert result.returncode == 1
    assert re.fullmatch(rf"unspool: .*Yama forbids it .*ptrace_scope is {scope}.*\n", result.stderr), result.stderr


def test_output_that_cannot_be_written_is_an_error(spawn):
    process = waiting(spawn, scenes(), "read")
    with open("/dev/full", "w") as full:
        result = subprocess.run([UNSPOOL, "bt", "--no-source", str(process.pid)], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and b"No space left" in result.stderr
    assert_runs_on(process)
