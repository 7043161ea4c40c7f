"""gdb runs and inspects programs through the server."""
import re
import shlex
import signal
import subprocess

import pytest

from support.debugging import Server, gdb, gdb_command
from support.driving import fixed_program
from support.scenes import status_field, until
from support.tools import ROOT, SERVER, compile_program


def workshop(cc="gcc"):
    return compile_program("programs/workshop.c", flags=("-O2", "-g", "-pthread"), cc=cc)


def debug(program, arguments, *commands, settings=()):
    """gdb's transcript, and the server with its packet log."""
    with Server("127.0.0.1:0", program, *arguments) as server:
        output = gdb(*settings, f"target remote {server.address}", *commands, program=program)
        return output, server.requests()


@pytest.mark.parametrize("cc", ["gcc", "i686-linux-gnu-gcc"], ids=["x86-64", "i386"])
def test_the_main_job(cc):
    output, _ = debug(workshop(cc), [], "break inner", "continue", "print value", "info threads", "break fflush",
                      "continue", "set backtrace past-main", "bt", "monitor bt", "delete", "finish", "next", "stepi",
                      "set var exit_code = 3", "print exit_code", "print triple(5)", "continue")
    assert "$1 = 21" in output and output.count('"worker"') + output.count('"workshop"') >= 3
    assert re.search(r"Breakpoint 2, .*fflush", output)
    gdbs = [int(address, 16) for address in re.findall(r"^#[1-9] +0x(\w+) in", output, re.M)]
    ours = [int(address, 16) for address in re.findall(r"^  #[1-9] +0x(\w+) ", output, re.M)]
    assert len(gdbs) >= 4 and gdbs == ours
    assert re.search(r"\$\d = 3\n\$\d = 15\n", output)
    assert "exited with code 03" in output


def test_over_standard_streams_and_a_unix_socket(tmp_path):
    program = workshop()
    output = gdb(f"target remote | {shlex.join([str(SERVER), '-', str(program)])}", "continue", program=program)
    assert "inner got 21" in output and "exited with code 01" in output
    with Server(f"unix:{tmp_path}/socket", program):
        assert "exited with code 01" in gdb(f"target remote {tmp_path}/socket", "continue", program=program)


def test_interrupt_works_while_sigint_is_blocked(spawn):
    program = fixed_program("scenes")
    with Server("127.0.0.1:0", program, "echo") as server:
        client = spawn(*gdb_command(f"target remote {server.address}", "continue", "bt", "print mark(6)",
                                    "echo resuming\\n", "continue", program=program), stderr=subprocess.STDOUT)
        server.expect("ready")
        pid = server.expect(r"pid = (\d+)")[1]
        until(lambda: status_field(pid, "State") == "S", "the program wait for input")
        client.send_signal(signal.SIGINT)
        output = "".join(iter(lambda: client.stdout.readline() or "resuming\n", "resuming\n"))
        assert "received signal SIGINT" in output and "epoll_wait" in output and "$1 = 7" in output
        print("hello", file=server.process.stdin, flush=True)
        server.expect("ready\n1 hello\n")
        server.process.stdin.close()
        assert "exited normally" in client.stdout.read()


def test_floating_point_and_vector_registers_reach_the_cpu():
    has_avx = " avx " in open("/proc/cpuinfo").read()
    output, _ = debug(workshop(), [], "break inner", "continue", "set $xmm3.v4_int32 = {1, 2, 3, 4}", "set $st0 = 2.5",
                      "set $ftag = 0xfffc", *["set $ymm3.v8_int32[7] = 8"] * has_avx, "stepi", "print $xmm3.v4_int32",
                      "print $st0", "print/x $ftag", "print $ymm3.v8_int32")
    assert "$1 = {1, 2, 3, 4}" in output and "$2 = 2.5" in output and "$3 = 0xfffc" in output
    assert not has_avx or "$4 = {1, 2, 3, 4, 0, 0, 0, 8}" in output


@pytest.mark.parametrize("events", ["on", "off"])
def test_children_are_not_killed_by_traps(events):
    program = fixed_program("scenes")
    with Server("127.0.0.1:0", program, "children") as server:
        output = gdb(*(f"set remote {kind}-event-feature-packet {events}" for kind in ("fork", "vfork")),
                     f"target remote {server.address}", "break mark", "break execve", "continue", "continue",
                     program=program)
        server.expect("fork gave 500, system gave 600")
    assert "mark (value=value@entry=-1)" in output.replace("value=-1", "value=value@entry=-1")
    assert "exited normally" in output


def test_following_a_child_and_an_exec():
    output, _ = debug(workshop(), ["vfork"], "set follow-fork-mode child", "break triple", "continue", "continue")
    assert "is executing new program" in output and re.search(r"triple \(value=(value@entry=)?2\)", output)
    assert "exited with code 06" in output


def test_exec_from_another_thread():
    output, _ = debug(fixed_program("scenes"), ["exec"], "break mark", "continue", "info threads", "continue")
    assert "is executing new program" in output and len(re.findall(r"^[* ] +\d+ +Thread", output, re.M)) == 1
    assert "exited with code 03" in output


def test_watchpoints_and_hardware_breakpoints_cover_new_threads():
    output, requests = debug(fixed_program("scenes"), ["threads"], "break threads", "continue", "watch watched",
                             "hbreak touch", "continue", "continue")
    assert re.search(r"Thread [23] .*hit Breakpoint 3, touch", output) and "New value = 9" in output
    assert any(request.startswith("Z1") for request in requests) and any(packet[:2] == "Z2" for packet in requests)


def test_non_stop_mode_leaves_other_threads_running():
    output, _ = debug(fixed_program("scenes"), ["threads"], "break mark", "continue", "info threads",
                      "continue -a", settings=["set non-stop on"])
    assert len(re.findall(r"^[* ] +\d.*\(running\)", output, re.M)) == 2 and "exited normally" in output


def test_connecting_in_non_stop_mode_after_an_attach_tells_the_truth_about_each_thread(spawn):
    process = spawn(workshop(), "spin", 4)
    process.stdout.readline()
    with Server("--attach", "127.0.0.1:0", process.pid) as server:
        output = gdb("set non-stop on", f"target remote {server.address}", "info threads",
                     f"shell cat /proc/{process.pid}/task/*/status", "detach", program=workshop())
    shown = re.findall(r"^[* ] +\d+ +Thread .*", output, re.M)
    assert len(shown) == 5 and sum("(running)" not in line for line in shown) == output.count("(tracing stop)") > 0


def test_a_false_condition_on_the_programs_own_breakpoint():
    output, requests = debug(fixed_program("scenes"), ["own-trap"], "break *at_own_trap if watched == 1", "continue")
    assert any(re.match("Z0.*;X", request) for request in requests) and "exited with code 04" in output


def test_a_clone_that_is_no_thread_is_shown_as_one_and_outlives_the_program():
    program = fixed_program("scenes")
    with Server("127.0.0.1:0", program, "clones") as server:
        output = gdb(f"target remote {server.address}", "break mark", "continue", "continue", program=program)
        print(file=server.process.stdin, flush=True)
        server.expect("the clone got 8")
    assert re.search(r"Thread 2 .*hit Breakpoint 1, mark", output) and "exited with code 05" in output


def test_catching_a_system_call():
    output, _ = debug(workshop(), [], "catch syscall write", "continue", "continue", "print $rax")
    assert "call to syscall write" in output and "returned from syscall write" in output and "$1 = 13" in output


def test_a_signal_is_reported_and_then_delivered():
    output, _ = debug(workshop(), ["signal"], "continue", "print $_siginfo.si_code", "continue")
    assert "received signal SIGUSR1" in output and "$1 = -6" in output and "terminated with signal SIGUSR1" in output


def test_stepping_over_a_loop_of_millions_of_instructions():
    source = (ROOT / "tests/programs/scenes.c").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "/* the loop */" in text)
    output, requests = debug(fixed_program("scenes", "-O0", "-gno-column-info"), ["loop"], f"tbreak {line}",
                             "continue", "next", "print sum")
    assert "$1 = 499999500000" in output
    assert 0 < sum(request.startswith("vCont;r") for request in requests) < 10


def test_running_with_arguments_environment_and_directory(tmp_path):
    program = fixed_program("scenes")
    directory = tmp_path / "a plaçe"
    directory.mkdir()
    with Server("127.0.0.1:0", mode=["--multi"]) as server:
        output = gdb(f"target extended-remote {server.address}", "set remote exec-file /no/such/program", "run",
                     f"set remote exec-file {program}", "set environment SCENE=one two", f"set cwd {directory}",
                     "run report 'a b' '' '$HOME'", "unset environment SCENE", "run", program=program)
        server.expect(re.escape(f"[a b][][$HOME] SCENE=one two in {directory}\n") + r"(?s:.*) SCENE= in")
        server.expect("cannot execute /no/such/program: No such file or directory")
    assert output.count("exited with code 03") == 2


def test_attach_and_detach_leave_a_wait_undisturbed(spawn):
    program = fixed_program("scenes")
    target = spawn(program, "echo")
    assert target.stdout.readline() == "ready\n"
    with Server("127.0.0.1:0", target.pid, mode=["--attach"]) as server:
        output = gdb(f"target remote {server.address}", "break mark", "bt", "print (int)getpid()", "detach")
        assert server.process.wait() == 0
    assert f"$1 = {target.pid}" in output and status_field(target.pid, "TracerPid") == "0"
    assert target.communicate("hello\n")[0] == "1 hello\n"
