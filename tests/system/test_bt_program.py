"""`unspool bt -- PROGRAM`: the program runs as it would alone, and a fatal signal prints its threads."""
import json
import os
import pty
import select
import signal
import sys

import pytest

from support.scenes import (assert_refused, assert_whole, forbid_cores, line_of, places, scenes, states, until)
from support.tools import UNSPOOL, compile_program, functions, run


def launch(*command, **options):
    return run(UNSPOOL, "bt", *command, check=False, preexec_fn=forbid_cores, **options)


def test_a_fault_in_a_thread_prints_every_thread():
    result = launch("--json", "--", scenes(), "thread-fault", 2)
    first, *others = json.loads(result.stdout)["threads"]
    assert result.returncode == 128 + signal.SIGSEGV
    assert (first["signal"], first["fault_address"], places(first)[0]) == \
        ("SIGSEGV", "0x120", ("fault", *line_of("fault")))
    assert sorted(thread["name"] for thread in others) == ["scenes", "worker", "worker"]


def test_abort_has_no_fault_address():
    result = launch("--json", "--no-source", "--", scenes(), "abort")
    thread, = json.loads(result.stdout)["threads"]
    assert (result.returncode, thread["signal"], thread["fault_address"]) == (134, "SIGABRT", None)


def test_children_are_followed_and_the_status_is_the_programs():
    result = launch("--json", "--no-source", "--", scenes(), "child-fault")
    assert result.returncode == 7
    assert_whole(json.loads(result.stdout)["threads"][0], "fault", "fault_in_child")

    result = launch("--no-source", "--", "sh", "-c", '"$0" fault; "$0" abort; yes | head -1; exit 5', scenes())
    assert result.returncode == 5 and result.stdout.endswith("\ny\n")
    assert [line.split("(")[1] for line in result.stdout.splitlines() if line.startswith("Thread")] == \
        ["SIGSEGV at 0x120)", "SIGABRT)"]


def mishandled(how):
    program = compile_program("programs/fault_handlers.c", flags=("-O2", "-g", "-pthread"))
    result = launch("--json", "--no-source", "--", program, how)
    return result.returncode, json.loads(result.stdout)["threads"]


@pytest.mark.parametrize("how, status, ending", [
    ("raise", 139, "came SIGSEGV"), ("raise at once", 139, "came SIGSEGV"), ("abort", 134, "came SIGABRT"),
    ("kill", 139, "came SIGSEGV"), ("exit", 9, "exited"), ("return", 139, None)])
def test_the_first_fault_is_shown_when_a_handler_ends_the_program(how, status, ending):
    found, (first, *_) = mishandled(how)
    assert (found, first["signal"], first["fault_address"]) == (status, "SIGSEGV", "0x1238")
    assert "fault" in functions(first)
    assert first["note"] == (ending and f"a handler caught this signal, and then {ending}")


def test_a_fault_that_was_dealt_with_is_forgotten():
    assert mishandled("recover and exit") == (9, [])
    assert mishandled("exit well") == (0, [])
    status, (first, *_) = mishandled("recover and abort")
    assert (status, first["signal"], first["fault_address"]) == (134, "SIGABRT", None)


def read_dump(process):
    lines = [process.stdout.readline()]
    while "end: " not in lines[-1]:
        lines.append(process.stdout.readline())
        assert lines[-1]
    return "".join(lines)


def test_a_hung_program_is_shown_on_sigquit_without_dying(spawn):
    process = spawn(UNSPOOL, "bt", "--no-source", "--", "sh", "-c", '"$0" epoll; exit 4', scenes(), process_group=0)
    assert process.stdout.readline() == "ready\n"
    for send in (os.kill, os.killpg):
        send(process.pid, signal.SIGQUIT)
        shell, scene = read_dump(process), read_dump(process)
        assert '"sh"' in shell and "shown for SIGQUIT" in scene and "library_entry" in scene
    assert (process.communicate("x")[0], process.returncode) == ("input\n", 4)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigquit_does_not_kill_a_program_that_had_it_blocked(spawn, send):
    script = """import signal as s
s.pthread_sigmask(s.SIG_BLOCK, [s.SIGQUIT])
input("ready\\n")
s.pthread_sigmask(s.SIG_UNBLOCK, [s.SIGQUIT])
print("alive")"""
    process = spawn(UNSPOOL, "bt", "--no-source", "--", sys.executable, "-c", script, process_group=0)
    assert process.stdout.readline() == "ready\n"
    send(process.pid, signal.SIGQUIT)
    assert "shown for SIGQUIT" in read_dump(process)
    assert (process.communicate("\n")[0], process.returncode) == ("alive\n", 0)


def test_a_hung_program_is_shown_after_a_timeout(spawn):
    process = spawn(UNSPOOL, "bt", "--timeout", 0.1, "--no-source", "--", scenes(), "epoll")
    assert "shown after 0.1 s; the program runs on" in read_dump(process)
    process.stdin.write("x")
    process.stdin.flush()
    assert "input\n" in process.stdout.read() and process.wait() == 0


def test_json_is_alone_on_standard_output(tmp_path):
    result = launch("--json", "--", "cat", input="passed through")
    assert (result.returncode, result.stderr, json.loads(result.stdout)["threads"]) == (0, "passed through", [])
    result = launch("--json", "--no-source", "-o", tmp_path / "trace", "--", "sh", "-c", "echo said; kill -BUS $$")
    assert (result.stdout, json.loads((tmp_path / "trace").read_text())["threads"][0]["signal"]) == ("said\n", "SIGBUS")


def test_the_program_inherits_nothing_of_ours(tmp_path):
    def ignore_and_block():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    for command in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        assert run(UNSPOOL, "bt", "-o", tmp_path / "trace", "--", *command, preexec_fn=ignore_and_block).stdout == \
            run(*command, preexec_fn=ignore_and_block).stdout


def test_signals_sent_to_us_reach_the_program(spawn):
    process = spawn(UNSPOOL, "bt", "--no-source", "--", "/usr/bin/python3", "-uc",
                    "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]); print('ready');"
                    "signal.sigwait([signal.SIGUSR1]); print('caught'); input()")
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "caught\n"
    process.terminate()
    assert "(SIGTERM)" in process.stdout.read() and process.wait() == 128 + signal.SIGTERM


def test_an_ignored_signal_does_not_interrupt_epoll_wait(spawn):
    process = spawn(UNSPOOL, "bt", "--", "sh", "-c", 'echo $$; exec "$0" epoll', scenes())
    pid = int(process.stdout.readline())
    assert process.stdout.readline() == "ready\n"
    until(lambda: states(pid) == {"S"}, "the program block")
    os.kill(pid, signal.SIGWINCH)
    until(lambda: states(pid) == {"S"}, "the program block again")
    assert process.communicate("x")[0] == "input\n"


def test_job_control_stops_and_resumes_both(spawn):
    process = spawn(UNSPOOL, "bt", "--", scenes(), "read", preexec_fn=os.setpgrp)
    assert process.stdout.readline() == "ready\n"
    os.killpg(process.pid, signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    os.killpg(process.pid, signal.SIGCONT)
    assert (process.communicate("x")[0], process.returncode) == ("echo\n", 0)


def test_the_terminal_is_the_programs_and_ctrl_c_arrives_once(spawn):
    ours, theirs = pty.openpty()
    script = ("import os, signal; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('tty', os.isatty(0));"
              "first = signal.sigwaitinfo([2]); print('code', first.si_code); input();"
              "print('again', 2 in signal.sigpending())")
    process = spawn("setsid", "--ctty", UNSPOOL, "bt", "--", "/usr/bin/python3", "-c", script, stdin=theirs,
                    stdout=theirs)
    seen = b""
    for expected, answer in ((b"tty True", b"\x03"), (b"code 128", b"\n"), (b"again False", b"")):
        while expected not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 1000)
        os.write(ours, answer)
    assert process.wait() == 0


@pytest.mark.parametrize("contents, mode, saying, status", [
    (None, 0, "No such file", 127),
    ("text", 0o644, "Permission denied", 126),
    ("#!/no/such/shell\n", 0o755, "its interpreter is missing", 127),
])
def test_a_program_that_cannot_run(tmp_path, contents, mode, saying, status):
    if contents:
        (tmp_path / "program").write_text(contents)
        (tmp_path / "program").chmod(mode)
    assert_refused("bt", "--", tmp_path / "program", saying=f"cannot run .*program: {saying}", status=status)


def test_a_static_program_that_faults_at_once():
    thread, = json.loads(launch("--json", "--", scenes("-g", "-static"), "fault").stdout)["threads"]
    assert functions(thread)[:2] == ["fault", "perform"]
