"""`unspool shell`, from a pipe and on a terminal."""
import fcntl
import os
import pty
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest

from support.scenes import crash, forbid_cores, line_of, scenes, states, status_field, until, waiting
from support.tools import UNSPOOL, backtrace, run


def script(commands, *target, check=True):
    return run(UNSPOOL, "shell", *target, input=commands, check=check, preexec_fn=forbid_cores)


def test_looking_around_a_core(spawn, tmp_path):
    core = crash(spawn, tmp_path, scenes(), "thread-fault", 1)
    trace = backtrace("--registers", "--core", core)
    faulting, main = trace["threads"][0], next(thread for thread in trace["threads"] if thread["tid"] == trace["pid"])
    caller = [frame for frame in faulting["frames"] if not frame["inlined"]][1]

    def last(commands):
        """What the last command prints."""
        before = script("\n".join(commands.split("; ")[:-1]), "--core", core).stdout
        return script(commands.replace("; ", "\n"), "--core", core).stdout[len(before):]

    assert re.match(rf"\* {faulting['tid']} +fault  SIGSEGV\n  \d+ .*\n  \d+ .*\n$", last("threads"))
    assert last("bt") == run(UNSPOOL, "bt", "--core", core, "--thread", faulting["tid"]).stdout
    assert last("bt all") == run(UNSPOOL, "bt", "--core", core).stdout
    assert re.search(r"#1 .*\n  end: frame limit\n$", last("bt 2"))
    assert "library_entry" in last(f"thread {main['tid']}; bt")
    assert last("up 2; down") == last("frame 1") and "run_fault" in last("frame 1")
    shown = re.findall(r"(\w+) +(0x\w+)", last("up; registers"))
    assert {name: hex(int(value, 16)) for name, value in shown} == caller["registers"]
    assert "cfi: cfa=rsp+" in last("explain")
    assert re.search(rf"=> +{line_of('fault')[1]} \| .*line of fault", last("list"))
    assert f" {line_of('fault')[1] + 5} | " in last("list; list").splitlines()[0]
    assert re.search(rf"{trace['modules'][0]['build_id']}  {scenes()}\n", last("modules"))

    word = bytes.fromhex(last(f"memory {int(caller['sp'], 16) - 8:X} 8")[22:45])
    assert int.from_bytes(word, "little") == int(caller["pc"], 16)
    assert last("memory $pc 4").startswith(f"  0x{int(faulting['frames'][0]['pc'], 16):016x}  ")


@pytest.mark.parametrize("text", ["\r\n# look\r\n  FRAME 0x1\r\n\r\nRegis SP", "\ufeffframe 1\rregisters $rsp\r",
                                  "#1 is next\nframe #1 # as bt prints it\n\tregisters\tsp \n"], ids=range(3))
def test_scripts_as_people_save_them(spawn, text):
    pid = waiting(spawn, scenes(), "read").pid
    assert script(text, "--no-source", pid).stdout == \
        script("frame 1\nregisters rsp\n", "--no-source", pid).stdout != ""


def test_mistakes_get_one_line_each_and_the_shell_goes_on(spawn):
    pid = waiting(spawn, scenes(), "read").pid
    mistakes = {"dance": "unknown command", "th": "ambiguous", "thread 1": "no thread 1", "frame 999": "no frame #999",
                "frame x": "not a frame number", "down": "innermost", "memory": "usage", "memory 0": "cannot read",
                "registers zz": "not a register", "list": "no line", "up 1 2": "usage", "x" * 5000: "longer"}
    result = script("\n".join([*mistakes, "help"]), "--no-source", pid, check=False)
    assert len(result.stderr.splitlines()) == len(mistakes) and result.returncode == 1
    assert all(saying in line for saying, line in zip(mistakes.values(), result.stderr.splitlines()))
    for command in "threads thread bt frame up down registers memory explain modules list continue interrupt detach " \
            "help".split():
        assert f"  {command} " in result.stdout


def test_continue_interrupt_and_detach(spawn):
    process = waiting(spawn, scenes(), "workers", 1)
    shell = spawn(UNSPOOL, "shell", "--no-source", process.pid)

    def ask(command, answer):
        shell.stdin.write(command + "\n")
        shell.stdin.flush()
        assert answer in shell.stdout.readline()

    def assert_echoes():
        process.stdin.write("x")
        process.stdin.flush()
        assert process.stdout.readline() == "echo\n"

    ask("frame", "#0")
    assert states(process.pid) == {"S"}, "blocked threads are left where they lie"
    ask("continue", "Running")
    assert_echoes()
    ask("interrupt", f"Thread {process.pid}")
    while "#0" not in shell.stdout.readline():
        pass
    ask("detach", "Detached")
    assert shell.wait() == 0 and status_field(process.pid, "TracerPid") == "0"
    assert_echoes()


def test_a_launched_program_runs_to_its_fault_and_then_to_its_end():
    result = script("continue\nbt\ncontinue\nbt\n", "--no-source", "--", scenes(), "fault", check=False)
    assert re.search(r"SIGSEGV at 0x120.*library_entry.*ended with status 139", result.stdout, re.S)
    assert result.stderr == "unspool: there is no target any more\n"


class Terminal:
    def __init__(self, spawn, home, *target):
        self.fd, theirs = pty.openpty()
        self.process = spawn("setsid", "--ctty", UNSPOOL, "shell", "--no-source", *target, stdin=theirs, stdout=theirs,
                             stderr=theirs, env={"HOME": str(home), "TERM": "dumb", "PATH": os.environ["PATH"]})
        self.unread = ""
        self.type("", r"\(unspool\) ")

    def type(self, keys, expected):
        os.write(self.fd, keys.encode())
        while not (match := re.search(expected, self.unread, re.S)):
            assert select.select([self.fd], [], [], 60)[0], f"no {expected!r} in {self.unread[-2000:]!r}"
            self.unread = self.unread[-10000:] + os.read(self.fd, 1 << 16).decode()
        self.unread = self.unread[match.end():]
        return match


@pytest.mark.plain_build
def test_completion_history_and_ctrl_c(spawn, tmp_path):
    process = waiting(spawn, scenes(), "descend", 100_000)
    terminal = Terminal(spawn, tmp_path, "--no-fold", process.pid)
    terminal.type("regi\tri\t\n", r"rip +0x.*\(unspool\) ")
    terminal.type("\x10\n", r"rip +0x.*\(unspool\) ")
    terminal.type("thread \t\n", rf"Thread {process.pid}.*\(unspool\) ")

    terminal.type("half a line", "half a line")
    terminal.type("\x03", r"\(unspool\) ")
    terminal.type("bt\n", "recurse")
    assert "end:" not in terminal.type("\x03", r".*\(unspool\) ")[0]

    terminal.type("continue\n", r"Running.*\(unspool\) ")
    terminal.type("\x03", rf"Thread {process.pid}.*\(unspool\) ")
    terminal.type("\x04", "\n")
    assert terminal.process.wait() == 0 and status_field(process.pid, "TracerPid") == "0"

    terminal = Terminal(spawn, tmp_path, process.pid)
    terminal.type("\x10", "continue")


@pytest.mark.plain_build
def test_ctrl_c_stops_a_launched_program_and_quit_ends_it(spawn, tmp_path):
    terminal = Terminal(spawn, tmp_path, "--", scenes(), "condition")
    terminal.type("continue\n", "ready")
    pid = terminal.type("\x03", r'Thread (\d+) "scenes"\r.*\(unspool\) ')[1]
    terminal.type("continue\nbt\n", r"Running.*bt\r")
    until(lambda: states(pid) == {"S"}, "it run on")
    terminal.type("\x03", r"await_condition.*\(unspool\) ")
    terminal.type("quit\n", "quit")
    assert terminal.process.wait() == 0
    until(lambda: not Path(f"/proc/{pid}/fd/0").exists(), "the program end")


def test_ctrl_c_before_continue_has_answered_stops_the_target(spawn):
    process = waiting(spawn, scenes(), "read")
    ours, theirs = os.pipe()
    os.write(theirs, b"\n" * fcntl.fcntl(theirs, fcntl.F_GETPIPE_SZ))
    shell = spawn(UNSPOOL, "shell", "--no-source", process.pid, stdout=theirs)
    os.close(theirs)
    print("continue", file=shell.stdin, flush=True)
    until(lambda: "pipe_write" in Path(f"/proc/{shell.pid}/wchan").read_text(), "the answer wait for room")
    shell.send_signal(signal.SIGINT)
    with open(ours) as output:
        assert any(line.startswith(f"Thread {process.pid}") for line in output)
        shell.stdin.close()
        output.read()
    assert shell.wait() == 0


def test_a_long_line_is_refused_before_it_ends(spawn):
    shell = spawn(UNSPOOL, "shell", "--no-source", waiting(spawn, scenes(), "read").pid, stderr=subprocess.PIPE)
    print("x" * 5000, end="", file=shell.stdin, flush=True)
    assert "longer than 4096" in shell.stderr.readline()
    output, errors = shell.communicate("x" * 10_000_000 + "\nbt")
    assert "perform" in output and not errors and shell.returncode == 1
