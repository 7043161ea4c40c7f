"""`unspool profile`, by perf_event_open and by ptrace."""
import os
import pty
import re
import shutil
import signal
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.scenes import forbid_cores, scenes, states, status_field, until
from support.tableless import symbols
from support.tools import UNSPOOL, backtrace, compile_program, require, run
from truth.elf import Elf

ODD_NAME = '<a:b&"\\x1b\\xff>'


@pytest.fixture(scope="module")
def busy():
    return compile_program("programs/busy.c")


@pytest.fixture(params=["perf", "ptrace"])
def mechanism(request):
    """Options that choose one, at a rate at which tests need little time."""
    if request.param == "ptrace":
        return ["--no-perf", "--rate", 2000]
    if "by perf" not in run(UNSPOOL, "profile", "--", "true").stderr:
        pytest.skip("perf_event_open is not allowed here")
    return ["--rate", 2000]


class Profile:
    def __init__(self, folded, summary=""):
        lines = (line.rpartition(" ") for line in folded.splitlines())
        self.stacks = {tuple(names.split(";")): int(count) for names, _, count in lines}
        self.total = sum(self.stacks.values())
        self.summary = summary

    def count(self, *names):
        """The samples whose stacks hold these names in this order."""
        def holds(stack):
            rest = iter(stack)
            return all(name in rest for name in names)
        return sum(count for stack, count in self.stacks.items() if holds(stack))

    def rooted(self):
        assert f": {self.total} samples" in self.summary and " lost" in self.summary
        return float(re.search(r"([\d.]+)% reached a root", self.summary)[1])


def profile(*arguments, **options):
    result = run(UNSPOOL, "profile", *arguments, **options)
    return Profile(result.stdout, result.stderr)


def plug():
    return compile_program("programs/busy.c", flags=["-O2", "-shared", "-fPIC"], name="plug.so")


def start_profiler(spawn, *arguments, samples=rb"\d+"):
    """Returns once the progress line on its terminal shows such a count of samples."""
    terminal, device = pty.openpty()
    process = spawn(UNSPOOL, "profile", *arguments, stderr=device)
    os.close(device)
    shown = b""
    while not re.search(samples + rb" samples in [\d.]+ s; Ctrl-C", shown):
        shown += os.read(terminal, 4096)
    process.terminal = os.fdopen(terminal, "rb", 0)
    return process


@pytest.mark.plain_build
def test_shares_of_seventy_and_thirty(busy, mechanism):
    """With 6,000 samples, three points are five standard deviations."""
    seconds = 1
    while (found := profile(*mechanism, "--rate", 8000, "--", busy, "share", seconds)).total < 6000 and seconds < 4:
        seconds *= 4
    seventy, thirty = (found.count("main", "repeat", "share", name, "spin") for name in ("seventy", "thirty"))
    assert abs(100 * seventy / (seventy + thirty) - 70) < 3
    assert found.rooted() >= 99


def test_a_stripped_musl_program_with_no_tables(mechanism, tmp_path):
    original = compile_program("programs/busy.c", cc="musl-gcc", flags=["-O2", "-static"])
    elf = Elf(original)
    elf.remove_tables()
    elf.strip()
    program = tmp_path / "bare"
    program.write_bytes(elf.data)
    program.chmod(0o755)
    found = profile(*mechanism, "--", program, "library", 2)
    assert found.total > 20 and found.rooted() >= 99
    starts = {f"sub_{function.start:x} [bare]" for function in symbols(original).values()}
    boxes = {box for stack in found.stacks for box in stack[1:] if box.endswith("[bare]")}
    assert all(re.fullmatch(r"sub_\w+ \[bare]", stack[1]) for stack in found.stacks if stack[1] != "[incomplete]")
    assert len(boxes & starts) > 3 and len(boxes - starts) <= max(len(boxes) // 8, 3), boxes - starts


def test_a_32_bit_program(mechanism):
    program = compile_program("programs/busy.c", cc="i686-linux-gnu-gcc", flags=["-O2"])
    found = profile(*mechanism, "--", program, "share", 0.3)
    assert found.count("main", "share", "spin") > 0 and found.rooted() > 90


def profile_family(spawn, mechanism, command, attaches):
    if not attaches:
        return profile(*mechanism, "--", *command)
    target = spawn(*command)
    target.stdout.readline()
    profiler = start_profiler(spawn, *mechanism, target.pid)
    target.stdin.close()
    found = Profile(profiler.stdout.read())
    assert (profiler.wait(), target.wait()) == (0, 0)
    return found


@pytest.mark.parametrize("attaches", [False, True])
def test_new_threads_children_programs_and_libraries(busy, mechanism, spawn, attaches):
    """A phase can pass while the profiler has no CPU, so one with no sample gets a longer run."""
    wanted = [(ODD_NAME, "in_thread", "spin"), ("busy", "main", "in_child", "spin"),
              ("main", "in_new_library", "plugged_in"), ("main", "use_library")]
    for seconds in 0.2, 2:
        found = profile_family(spawn, mechanism, [busy, "family", seconds, plug()], attaches)
        if not (missing := [calls for calls in wanted if not found.count(*calls)]):
            break
    assert not missing, found.stacks


def test_only_perf_cuts_a_deep_stack_and_it_says_so(busy, mechanism):
    found = profile(*mechanism, "--", busy, "deep", 0.2)
    if "--no-perf" in mechanism:
        assert found.count("main", *["descend"] * 201, "spin") > 0 and found.count("[cut]") == 0
    else:
        assert found.count("[cut]", *["descend"] * 50, "spin") > 0 and "cut for depth" in found.summary
        assert found.count("main", "spin") == 0


def test_wall_time_shows_blocked_threads_and_lets_their_calls_finish(busy):
    found = profile("--wall", "--rate", 200, "--", busy, "block")
    assert found.count("main", "block", "await_nothing", "epoll_wait") >= 40


def test_a_blocked_write_is_not_cut_short(busy, spawn):
    target = spawn(busy, "write")
    until(lambda: re.match(r"1 0x1 \w+ 0x100000 ", Path(f"/proc/{target.pid}/syscall").read_text()), "the write block")
    found = profile("--wall", "--duration", 0.3, target.pid)
    assert found.count("main", "write_much") == found.total > 0
    target.stdout.read()
    assert target.wait() == 0


def test_an_idle_target_gets_a_hint(spawn, mechanism):
    target = spawn("cat")
    until(lambda: (status_field(target.pid, "Name"), status_field(target.pid, "State")) == ("cat", "S"), "cat block")
    found = profile(*mechanism, "--duration", 0.1, target.pid)
    assert found.total == 0 and "--wall" in found.summary


def test_ctrl_c_writes_the_result_and_leaves_the_target_running(busy, mechanism, spawn):
    target = spawn(busy, "share")
    target.stdout.readline()
    profiler = start_profiler(spawn, *mechanism, target.pid, samples=rb"\d\d")
    profiler.send_signal(signal.SIGINT)
    assert Profile(profiler.stdout.read()).count("main", "share") > 0 and profiler.wait() == 0
    assert b"reached a root" in profiler.terminal.readline()
    assert status_field(target.pid, "TracerPid") == "0" and status_field(target.pid, "State") not in "TtZ"


def test_a_stopped_target_stays_stopped(busy, spawn):
    target = spawn(busy, "share")
    target.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, target.pid, os.WSTOPPED)
    profile("--wall", "--duration", 0.1, target.pid)
    until(lambda: status_field(target.pid, "State") == "T", "the target stay stopped")


def test_a_process_that_keeps_calling_exec_from_a_thread(spawn, tmp_path):
    log = tmp_path / "log"
    target = spawn(scenes(), "exec", 30, stdout=open(log, "w"))
    for _ in range(15):
        profile("--no-perf", "--no-source", "--duration", 0.01, target.pid, timeout=60)
    size = log.stat().st_size
    until(lambda: log.stat().st_size > size, "the program go on")


def test_exit_statuses(busy, mechanism, tmp_path):
    def status(*arguments):
        result = run(UNSPOOL, "profile", *mechanism, *arguments, check=False)
        return result.returncode, result.stderr.splitlines()[-1]
    assert status("--", busy, "fail", 0)[0] == 7
    assert status("--", "sh", "-c", "kill -SEGV $$")[0] == 139
    assert status("--duration", 0.1, "--", busy, "share")[0] == 0
    assert status("--", tmp_path / "no") == (127, f"unspool: cannot run {tmp_path}/no: No such file or directory")
    assert status(2**31 - 1) == (1, "unspool: there is no process 2147483647")
    assert status("-o", tmp_path / "no/such", "--", "touch", tmp_path / "ran")[0] == 1
    assert not (tmp_path / "ran").exists()


def test_the_flame_graph_is_well_formed_and_keeps_names_as_text(busy, tmp_path):
    run(UNSPOOL, "profile", "--rate", 1000, "-o", tmp_path / "flame.svg", "--", busy, "family", 0.1, plug())
    root = ElementTree.parse(tmp_path / "flame.svg").getroot()
    frames = [(frame[-1].text, int(frame.get("y")), int(frame.get("data-start")), int(frame.get("data-total")))
              for frame in root.iterfind("{*}g/{*}svg")]
    assert {"all", "main", "in_thread", '<a;b&"\ufffd\ufffd>'} <= {frame[0] for frame in frames}
    for name, y, start, total in frames[1:]:
        assert any(below == y + 17 and left <= start and start + total <= left + width
                   for _, below, left, width in frames), name


@pytest.mark.plain_build
def test_go_reads_the_pprof_file(busy, tmp_path):
    run(UNSPOOL, "profile", "--rate", 1000, "--format", "pprof", "-o", tmp_path / "cpu", "--", busy, "share", 0.3)
    go = [require("go"), "tool", "pprof", "-symbolize=none"]
    environment = {**os.environ, "HOME": str(tmp_path)}
    top = run(*go, "-top", "-cum", tmp_path / "cpu", env=environment).stdout
    assert "Type: cpu" in top and top.index(" main") < top.index(" seventy") < top.index(" thirty")
    assert re.search(r"spin \S*busy.c:\d+", run(*go, "-top", "-lines", tmp_path / "cpu", env=environment).stdout)


@pytest.mark.plain_build
def test_an_ordinary_user_needs_no_privilege():
    if os.geteuid() != 0:
        pytest.skip("the other tests are already an ordinary user's")
    loop = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"
    with open(UNSPOOL, "rb") as unspool:
        result = run(f"/proc/self/fd/{unspool.fileno()}", "profile", "--no-source", "--rate", 1000, "--", "sh", "-c",
                     loop, user=65534, group=65534, cwd="/", pass_fds=[unspool.fileno()])
    assert Profile(result.stdout, result.stderr).rooted() > 80, result.stderr


def turnover():
    return compile_program("programs/turnover.c", flags=["-O2", "-pthread"])


def two_builds(directory):
    """The arguments for a library that is replaced by another build of it."""
    builds = [compile_program("programs/turnover.c", name=name,
                              flags=["-O2", "-shared", "-fPIC", f"-DPLUG={name}", f"-DROOM={room}"])
              for name, room in (("in_early", 200), ("in_later", 900))]
    return [*(shutil.copy(build, directory) for build in builds), Path(directory) / "plug.so"]


def test_a_library_that_takes_the_place_of_another(tmp_path):
    found = profile("--no-perf", "--rate", 2000, "--", turnover(), "libraries", *two_builds(tmp_path))
    assert found.count("first", "in_early", "burn") and found.count("second", "in_later", "burn")
    assert found.count("first", "in_later") + found.count("second", "in_early") == 0


@pytest.mark.plain_build
def test_generated_code_whose_address_is_used_again():
    """The map is read again every few milliseconds, and the program runs in each piece of code for 150."""
    found = profile("--no-perf", "--rate", 2000, "--", turnover(), "generated")
    assert found.count("first", "in_early") and found.count("second", "in_later") > found.count("second", "in_early")


@pytest.mark.plain_build
@pytest.mark.parametrize("mechanism", ["perf"], indirect=True)
def test_threads_that_live_for_less_than_a_period(mechanism):
    found = profile("--", turnover(), "threads")
    assert 0.5 < found.count("second", "burn") / found.count("first", "burn") < 2


def test_several_processes_and_the_workers_that_they_have(busy, mechanism, spawn):
    master = spawn("sh", "-c", '"$0" share & trap "kill $!" EXIT; read line', busy)
    other = spawn(busy, "library")
    master.stdout.readline(), other.stdout.readline()
    for seconds in 0.2, 2:
        found = profile(*mechanism, "--duration", seconds, master.pid, other.pid)
        if found.count("share", "spin") and found.count("use_library"):
            break
    assert found.count("share", "spin") and found.count("use_library")
    assert profile(*mechanism, "--duration", 0.05, "--thread", "nobody", other.pid).total == 0
    master.stdin.close()
    master.wait()


def test_a_worker_of_io_uring_is_said_to_have_no_stack(spawn):
    target = spawn(turnover(), "io_uring")
    if target.stdout.readline() == "absent\n":
        pytest.skip("the kernel does not allow io_uring")
    until(lambda: states(target.pid) == {"S"}, "the worker rest")
    _, worker = backtrace("--no-source", target.pid)["threads"]
    assert worker["frames"] == [] and "no user stack" in worker["note"]
    assert profile("--wall", "--duration", 0.1, target.pid).count("[no user stack]") > 0


@pytest.mark.plain_build
def test_a_program_that_clears_its_dumpable_flag():
    if os.geteuid() != 0:
        pytest.skip("changing user needs root")

    def as_nobody(*command):
        with tempfile.TemporaryDirectory() as directory:
            os.chmod(directory, 0o777)
            ours, program = (shutil.copy(path, directory) for path in (UNSPOOL, turnover()))
            return run(ours, *command, "--no-source", "--", program, "secret", *two_builds(directory), user=65534,
                       group=65534, check=False, preexec_fn=forbid_cores).stdout
    assert Profile(as_nobody("profile", "--no-perf", "--rate", 1000)).count("main", "first", "entry", "burn") > 0
    assert re.search(r"SIGABRT.*main.*outermost", as_nobody("bt"), re.S)
