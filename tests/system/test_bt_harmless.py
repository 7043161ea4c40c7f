"""Looking at a program does not change what it does: not its system calls, its signals or its timing."""
import ctypes
import json
import os
import random
import re
import resource
import signal
import sys
import time
from pathlib import Path

import pytest

from support.scenes import forbid_cores, states, status_field, until
from support.tools import SEED, UNSPOOL, backtrace, compile_program, functions, run

FRAMES = {
    "plain": ("-fomit-frame-pointer",),
    "frame pointers": ("-fno-omit-frame-pointer",),
    "varying": ("-DVARYING_FRAMES",),
}
BUILDS = [("gcc", frames) for frames in FRAMES] + [("i686-linux-gnu-gcc", "frame pointers")]
CALL_COUNT = 44


def blocking(cc="gcc", frames="plain"):
    return compile_program("programs/blocking.c", cc=cc,
                           flags=("-O2", "-D_GNU_SOURCE", "-pthread", "-static", *FRAMES[frames]))


def restless():
    return compile_program("programs/restless.c", flags=("-O2", "-D_GNU_SOURCE", "-pthread"))


def threads_of(pid):
    return sorted(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())


def sleeps(pid):
    return {tid: status_field(tid, "voluntary_ctxt_switches") for tid in threads_of(pid)}


def settle(pid):
    until(lambda: (before := sleeps(pid)) and states(pid) == {"S"} and sleeps(pid) == before, "every call block")


def blocked(spawn, *command):
    """The process that was started, and the id of the program, once that is in all its calls."""
    process = spawn(*command)
    pid = int(process.stdout.readline().split()[1])
    settle(pid)
    return process, pid


def assert_unharmed(process):
    assert process.communicate("\n")[0] == "done\n"


def assert_in_their_calls(trace):
    assert len(trace["threads"]) == CALL_COUNT + 1
    for thread in trace["threads"][1:]:
        assert {"in_" + thread["name"], "make_call"} <= set(functions(thread)) and thread["end"] == "outermost", thread


def wake_all(pid):
    """With a signal that it ignores, which wakes only a traced thread."""
    for tid in threads_of(pid):
        ctypes.CDLL(None).tgkill(pid, tid, signal.SIGWINCH)


def keep_doing(process, action):
    """Until it ends, which it never would if each time began its timeouts afresh."""
    def has_ended():
        try:
            action()
        except (ProcessLookupError, FileNotFoundError):
            pass
        return process.poll() is not None
    until(has_ended, "the timeouts end")


@pytest.mark.parametrize("cc, frames", [build for build in BUILDS if build[1] != "varying"])
def test_blocked_threads_are_not_woken(spawn, cc, frames):
    process, pid = blocked(spawn, blocking(cc, frames))
    before = sleeps(pid)
    assert_in_their_calls(backtrace("--no-source", pid))
    shown = run(UNSPOOL, "shell", "--no-source", pid, input="bt all\ncontinue\ninterrupt\nbt all\n").stdout
    assert shown.count("end: outermost") == 2 * (CALL_COUNT + 1)
    assert ": 100.0% reached a root" in run(UNSPOOL, "profile", "--no-source", "--wall", "--duration", 0.05, pid).stderr
    assert sleeps(pid) == before
    assert_unharmed(process)


@pytest.mark.parametrize("cc, frames, options", [("gcc", "varying", []), ("gcc", "plain", ["--registers"]),
                                                 ("i686-linux-gnu-gcc", "plain", ["--registers"])])
def test_calls_that_a_backtrace_has_to_cut_are_finished(spawn, cc, frames, options):
    process, pid = blocked(spawn, blocking(cc, frames))
    before = sleeps(pid)
    for _ in range(2):
        assert_in_their_calls(backtrace("--no-source", *options, pid))
        settle(pid)
    writer = threads_of(pid)[1]
    tracer = status_field(writer, "TracerPid")
    assert sleeps(pid)[writer] != before[writer] and tracer != "0"
    assert_unharmed(process)
    until(lambda: not Path(f"/proc/{tracer}/exe").exists(), "the tracer leave")


def test_calls_that_a_profile_has_to_cut_are_finished(spawn):
    process, pid = blocked(spawn, blocking(frames="varying"))
    before = sleeps(pid)
    writer = threads_of(pid)[1]
    profiler = spawn(UNSPOOL, "profile", "--no-source", "--wall", pid)
    until(lambda: int(sleeps(pid)[writer]) > int(before[writer]) + 1, "the writer go back into its call")
    profiler.send_signal(signal.SIGINT)
    folded = profiler.communicate()[0]
    assert re.search(r"^write;.*;make_call;in_write;", folded, re.M) and "[incomplete]" not in folded
    assert_unharmed(process)


@pytest.mark.parametrize("cc", ["gcc", "i686-linux-gnu-gcc"])
def test_ignored_signals_cut_no_call_of_a_launched_program(spawn, cc):
    process, pid = blocked(spawn, UNSPOOL, "bt", "--", blocking(cc))
    for _ in range(3):
        wake_all(pid)
        settle(pid)
    assert_unharmed(process)


def test_the_write_of_a_descendant_outlasts_the_program(spawn):
    size = 1 << 20
    writer = f"import os; print(os.getpid(), flush=True); os.write(1, b'%d' % os.write(1, b'.' * {size}))"
    process = spawn(UNSPOOL, "bt", "--", "sh", "-c", '"$0" -c "$1" & read line', sys.executable, writer, stderr=-1)
    pid = int(process.stdout.readline())
    until(lambda: Path(f"/proc/{pid}/syscall").read_text().split()[1:4:2] == ["0x1", hex(size)], "the write block")
    before = sleeps(pid)
    wake_all(pid)
    until(lambda: sleeps(pid) != before, "the signal wake it")
    settle(pid)
    print(file=process.stdin, flush=True)
    assert "waiting for a descendant" in process.stderr.readline()
    assert process.stdout.read() == "." * size + str(size) and process.wait() == 0


@pytest.mark.parametrize("cc", ["gcc", "i686-linux-gnu-gcc"])
def test_timeouts_of_a_launched_program_keep_their_deadlines(spawn, cc):
    process = spawn(UNSPOOL, "bt", "--", blocking(cc), 400)
    pid = int(process.stdout.readline().split()[1])
    keep_doing(process, lambda: (wake_all(pid), time.sleep(0.03)))
    assert process.stdout.read() == "done\n"


@pytest.mark.parametrize("frames, options", [("plain", []), ("varying", []), ("plain", ["--registers"])])
def test_timeouts_end_under_repeated_backtraces(spawn, frames, options):
    process = spawn(blocking(frames=frames), 600)
    process.stdout.readline()
    command = UNSPOOL, "bt", "--no-source", *options, process.pid
    keep_doing(process, lambda: (run(*command, check=False), time.sleep(0.03)))
    assert process.stdout.read() == "done\n"


def finish(process):
    """What restless.c says of itself."""
    return json.loads(process.communicate("\n")[0])


def test_a_busy_writer_has_no_short_write(spawn):
    process = spawn(restless(), "write")
    process.stdout.readline()
    result = run(UNSPOOL, "profile", "--no-perf", "--no-source", "--rate", 1000, "--duration", 0.3, process.pid)
    assert ";write_for_ever;" in result.stdout
    for _ in range(10):
        run(UNSPOOL, "bt", "--no-source", process.pid, check=False)
    assert finish(process)["faults"] == 0


@pytest.mark.parametrize("command", [["bt"], ["profile", "--no-perf", "--rate", 2000]], ids=["bt", "profile"])
@pytest.mark.parametrize("scene", ["signal", "write"])
def test_our_death_costs_the_target_nothing(spawn, command, scene):
    process = spawn(restless(), scene)
    process.stdout.readline()
    choices = random.Random(SEED)
    for ending in [signal.SIGINT, signal.SIGTERM, signal.SIGKILL] * 3:
        ours = spawn(UNSPOOL, *command, "--no-source", "-o", "/dev/null", process.pid, process_group=0)
        while ours.poll() is None and status_field(process.pid, "TracerPid") == "0":
            pass
        time.sleep(choices.random() / 500)
        if ours.poll() is None:
            os.killpg(ours.pid, ending)
        ours.wait()
        until(lambda: {status_field(tid, "TracerPid") for tid in threads_of(process.pid)} == {"0"}, "the tracer leave")
    assert finish(process)["faults"] == 0


@pytest.mark.parametrize("suspend", [signal.SIGTSTP, signal.SIGSTOP])
def test_a_suspended_profile_does_not_freeze_its_target(spawn, suspend):
    process = spawn(restless(), "threads")
    process.stdout.readline()
    profiler = spawn(UNSPOOL, "profile", "--wall", "--no-source", process.pid, process_group=0)
    until(lambda: status_field(process.pid, "TracerPid") != "0", "the attach")
    os.killpg(profiler.pid, suspend)
    assert os.WIFSTOPPED(os.waitpid(profiler.pid, os.WUNTRACED)[1])
    start = int(status_field(process.pid, "voluntary_ctxt_switches"))
    until(lambda: int(status_field(process.pid, "voluntary_ctxt_switches")) > start + 200, "the target go on")
    assert finish(process)["faults"] == 0
    os.killpg(profiler.pid, signal.SIGCONT)
    assert ";main" in profiler.stdout.read() and profiler.wait() == 0


@pytest.mark.plain_build
def test_a_profile_keeps_thread_creation_linear(spawn):
    """Waiting for any tracee takes as long as there are threads, so starting one must not depend on that."""
    process = spawn(restless(), "crowd")
    print(100, file=process.stdin, flush=True)
    assert process.stdout.readline() == "ready\n"
    shim = compile_program("programs/no_sweeps.c", flags=("-O2", "-D_GNU_SOURCE", "-shared", "-fPIC"))
    profiler = spawn(UNSPOOL, "profile", "--no-perf", "--no-source", process.pid,
                     env={**os.environ, "LD_PRELOAD": shim})
    until(lambda: "0" not in {status_field(tid, "TracerPid") for tid in threads_of(process.pid)}, "the attach")
    print(400, file=process.stdin, flush=True)
    until(lambda: int(status_field(process.pid, "Threads")) == 501, "every thread start")
    profiler.terminate()
    assert profiler.wait() == 0 and process.communicate()[0] == 'ready\n{"faults": 0}\n'


@pytest.mark.parametrize("command", [["bt"], ["profile", "--no-perf", "--no-source"]], ids=["bt", "profile"])
def test_no_file_is_read_while_a_thread_is_held(spawn, tmp_path, command):
    """A preloaded library reports each file but /proc's that is opened or read while the target is in a stop."""
    process = spawn(restless(), "spin")
    process.stdout.readline()
    until(lambda: functions(backtrace("--no-source", process.pid)["threads"][0])[0] in ("spin", "main"), "the loop")
    spy = compile_program("programs/spy_on_reads.c", flags=("-O2", "-D_GNU_SOURCE", "-shared", "-fPIC"))
    settings = {"LD_PRELOAD": spy, "SPY_ON": str(process.pid), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    start = int(status_field(process.pid, "voluntary_ctxt_switches"))
    with open(tmp_path / "reads", "w") as reads:
        ours = spawn(UNSPOOL, *command, process.pid, env={**os.environ, **settings}, stderr=reads)
    if "profile" in command:
        until(lambda: int(status_field(process.pid, "voluntary_ctxt_switches")) > start + 3, "some samples")
        ours.terminate()
    assert "main" in ours.communicate()[0]
    reports = (tmp_path / "reads").read_text()
    assert "free: " in reports and "held: " not in reports


def test_a_second_backtrace_names_who_holds_the_process(spawn):
    process = spawn(restless(), "signal")
    process.stdout.readline()
    shell = spawn(UNSPOOL, "shell", "--no-source", process.pid)
    until(lambda: status_field(process.pid, "State") == "t", "the shell stop it")
    result = run(UNSPOOL, "bt", process.pid, check=False)
    assert result.returncode == 1 and f"already traced by process {shell.pid} (unspool)" in result.stderr
    shell.communicate("detach\n")
    others = [spawn(UNSPOOL, "bt", "--no-source", process.pid, stderr=-1) for _ in range(8)]
    for other in others:
        errors = other.communicate()[1]
        assert other.returncode == 0 or "already traced by process" in errors
    assert finish(process)["faults"] == 0


@pytest.mark.parametrize("sanitizer, leaks, status", [("address", 0, 3), ("address", 1, 1), ("leak", 1, 23)])
def test_a_sanitized_program_keeps_its_exit_status(sanitizer, leaks, status):
    program = compile_program("programs/restless.c", flags=("-D_GNU_SOURCE", "-pthread", f"-fsanitize={sanitizer}"))
    options = {"check": False, "env": {key: value for key, value in os.environ.items() if "SAN_" not in key}}
    alone = run(program, "leak", leaks, **options)
    result = run(UNSPOOL, "bt", "--", "sh", "-c", '"$@"; exit $?', "-", program, "leak", leaks, **options)
    assert (result.returncode, "detected memory leaks" in result.stderr) == (alone.returncode, bool(leaks))
    assert result.returncode == status
    assert run(UNSPOOL, "profile", "--wall", "--", program, "leak", leaks, **options).returncode == status
    result = run(UNSPOOL, "bt", "--no-source", "--", program, "abort", preexec_fn=forbid_cores, **options)
    assert "SIGABRT" in result.stdout


def test_a_deep_stack_of_a_running_thread_is_copied_whole(spawn):
    process = spawn(restless(), "deep")
    process.stdout.readline()
    thread = backtrace("--no-source", "--strict", process.pid)["threads"][0]
    assert functions(thread).count("descend") == 5001 and "signal" in {frame["method"] for frame in thread["frames"]}
    assert finish(process)["faults"] == 0


@pytest.mark.parametrize("command", [["bt", "--json"], ["profile", "--wall", "--duration", 0.05]])
def test_a_write_that_fails_leaves_the_old_output(spawn, tmp_path, command):
    process, pid = blocked(spawn, blocking())
    output = tmp_path / "output"
    output.write_text("precious\n")
    (tmp_path / "link").hardlink_to(output)
    words = [UNSPOOL, *command, "--no-source", "-o", output, pid]
    result = run(*words, check=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)))
    assert (result.returncode, output.read_text()) == (1, "precious\n") and "File too large" in result.stderr
    run(*words)
    text = (tmp_path / "link").read_text()
    assert "precious" not in text and "make_call" in text
    assert_unharmed(process)
