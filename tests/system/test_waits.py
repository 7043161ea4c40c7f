"""What each thread waits for, and deadlocks: live, in cores, under `bt --` and in `monitor bt`."""
import json
import re
import signal
import sys

import pytest

from support.debugging import gdb
from support.scenes import allow_cores, dump_core, forbid_cores, gcore, require_core_files, states, until, waiting
from support.tools import SERVER, UNSPOOL, backtrace, compile_program, require, run

# For each thread of waiters.c: the kind of thing that it waits for, its name, and the thread that holds it.
EXPECTED = {
    "sleep": ("sleep", None, None),
    "left": ("mutex", "right_lock", "right"),
    "right": ("mutex", "left_lock", "left"),
    "plain": ("mutex", "plain_lock", "main"),
    "timed": ("mutex", "ledger+", "main"),
    "inheriting": ("mutex", "inheriting_lock", "main"),
    "robust": ("mutex", "robust_lock", "main"),
    "orphan": ("mutex", "orphan_lock", "gone"),
    "reader": ("rwlock", "written_lock", "main"),
    "writer": ("rwlock", "written_lock", "main"),
    "after_readers": ("rwlock", "read_lock", None),
    "condition": ("condition", "work_ready", None),
    "semaphore": ("semaphore", "tickets", None),
    "join": ("join", None, "sleep"),
    "decoy": ("futex", "decoy", None),
}
MUSL = {**EXPECTED, "plain": ("mutex", "plain_lock", None), "orphan": ("mutex", "orphan_lock", None),
        "reader": ("rwlock", "written_lock", None), "writer": ("rwlock", "written_lock", None),
        "condition": ("condition", None, None)}


def waiters(*flags, cc="gcc"):
    return compile_program("programs/waiters.c", cc=cc, flags=("-O2", "-D_GNU_SOURCE", "-pthread", *flags))


def by_role(trace):
    """A core has no thread names, so the function that a thread runs is its name there."""
    def role(thread):
        roles = [frame["function"][5:] for frame in thread["frames"] if (frame["function"] or "").startswith("wait_")]
        return "main" if thread["tid"] == trace["pid"] else roles[-1] if roles else thread["name"]
    return {role(thread): thread for thread in trace["threads"]}


def found_waits(trace):
    threads = by_role(trace)
    roles = {thread["tid"]: role for role, thread in threads.items()}
    waits = {role: threads[role].get("waits", {}) for role in EXPECTED}
    return {role: (wait.get("kind"), wait.get("name") and re.sub(r"\+.*", "+", wait["name"]),
                   wait.get("owner") and roles.get(wait["owner"], "gone")) for role, wait in waits.items()}


def assert_deadlock(trace):
    threads = by_role(trace)
    assert [set(cycle) for cycle in trace["deadlocks"]] == [{threads["left"]["tid"], threads["right"]["tid"]}]


@pytest.mark.parametrize("cc, flags, expected", [
    ("gcc", [], EXPECTED), ("gcc", ["-static"], EXPECTED), ("i686-linux-gnu-gcc", ["-static"], EXPECTED),
    ("musl-gcc", ["-static"], MUSL), ("musl-gcc", [], MUSL)])
def test_a_live_process(spawn, cc, flags, expected):
    process = waiting(spawn, waiters(*flags, cc=cc))
    trace = backtrace("--no-source", process.pid)
    assert found_waits(trace) == expected
    assert_deadlock(trace)
    threads = by_role(trace)
    assert {thread["state"] for thread in threads.values()} == {"blocked"}
    pipe, socket, child = (threads[role]["waits"] for role in ("pipe", "socket", "child"))
    assert (pipe["kind"], pipe["call"], pipe["descriptor"]) == ("file", "read", 3) and pipe["name"].startswith("pipe:[")
    assert "pipe_read" in (pipe["channel"] or "pipe_read")
    assert socket["call"] == "accept" and re.fullmatch(r"socket:\[\d+\] tcp 127\.0\.0\.1:\d+", socket["name"])
    assert (child["kind"], child["name"]) == ("child", "waiters") and child["owner"] > 0
    assert "has exited" in threads["orphan"]["note"] if expected is EXPECTED else threads["orphan"]["note"] is None


def test_a_select_on_one_descriptor_names_it(spawn):
    script = "import os, select; os.dup2(0, 70); print('ready', flush=True); select.select([70], [], [70])"
    process = waiting(spawn, sys.executable, "-c", script)
    until(lambda: states(process.pid) == {"S"}, "it block")
    waits = backtrace("--no-source", process.pid)["threads"][0]["waits"]
    assert (waits["kind"], waits["call"], waits["descriptor"]) == ("file", "select", 70)


def test_the_deadlock_comes_first_and_reads_as_a_chain(spawn):
    process = waiting(spawn, waiters())
    trace = backtrace("--no-source", process.pid)
    left, right = (by_role(trace)[role]["tid"] for role in ("left", "right"))
    text = run(UNSPOOL, "bt", "--no-source", process.pid).stdout
    assert text.startswith(
        f'Deadlock: thread {left} "left" waits for mutex "right_lock", held by thread {right} "right",\n'
        f'  which waits for mutex "left_lock", held by thread {left} "left"\n\nThread ')
    assert re.search(r'"pipe"\n  waits: file "pipe:\[\d+\]" \(descriptor 3\), in read', text)
    saved = run(UNSPOOL, "symbolize", "--no-source", "-", input=json.dumps(trace)).stdout
    assert re.findall(".*waits.*", saved) == re.findall(".*waits.*", text)
    only, = backtrace("--no-source", "--thread", left, process.pid)["threads"]
    assert only["waits"]["owner"] == right and only["note"] is None

    process.send_signal(signal.SIGSTOP)
    until(lambda: states(process.pid) == {"T"}, "the stop")
    stopped = backtrace("--no-source", process.pid)
    assert {thread["state"] for thread in stopped["threads"]} == {"stopped"} and found_waits(stopped) == EXPECTED


@pytest.mark.parametrize("cc", ["gcc", "musl-gcc"])
def test_a_stripped_program_has_owners_by_the_shape_of_its_locks(spawn, cc):
    trace = backtrace("--no-source", waiting(spawn, waiters("-static", "-s", cc=cc)).pid)
    assert_deadlock(trace)
    found = found_waits(trace)
    assert [found[role] for role in ("timed", "inheriting", "robust", "join")] == \
        [("mutex", None, "main")] * 3 + [("join", None, "sleep")]
    assert [found[role][2] for role in ("condition", "semaphore", "after_readers")] == [None] * 3


def test_owners_in_a_pid_namespace_have_our_ids(spawn):
    unshare = [require("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    if run(*unshare, "true", check=False).returncode:
        pytest.skip("pid namespaces are not allowed")
    parent = spawn(*unshare, waiters())
    assert parent.stdout.readline() == "ready\n"
    trace = backtrace("--no-source", backtrace("--no-source", parent.pid)["threads"][0]["waits"]["owner"])
    assert found_waits(trace) == {**EXPECTED, "orphan": ("mutex", "orphan_lock", None)}
    assert_deadlock(trace)


def test_cores_from_gdb_and_the_kernel(spawn, tmp_path):
    process = waiting(spawn, waiters(), cwd=tmp_path)
    first = gcore(process.pid, tmp_path)
    until(lambda: states(process.pid) == {"S"}, "it block again")
    for core in (first, dump_core(process, tmp_path, signal.SIGABRT)):
        trace = backtrace("--no-source", "--core", core)
        assert found_waits(trace) == EXPECTED
        assert_deadlock(trace)
        assert by_role(trace)["pipe"]["waits"]["descriptor"] == 3


def test_a_program_that_aborts():
    result = run(UNSPOOL, "bt", "--json", "--no-source", "--", waiters(), "abort", check=False, preexec_fn=forbid_cores)
    trace = json.loads(result.stdout)
    assert found_waits(trace) == EXPECTED and "waits" not in by_role(trace)["main"]
    assert_deadlock(trace)


def test_the_servers_own_backtrace():
    text = gdb(f"target remote | {SERVER} - {waiters()} abort", "continue", "monitor bt all", "kill")
    assert re.search(r'Deadlock: thread \d+ "left" waits for mutex "right_lock", held by thread \d+ "right"', text)
    assert re.search(r'"join"\n  waits: join with thread \d+ "sleep"', text)


@pytest.mark.cross
@pytest.mark.parametrize("qemu, triple", [
    ("aarch64", "aarch64-linux-gnu"), ("arm", "arm-linux-gnueabihf"), ("ppc64", "powerpc64-linux-gnu"),
    ("mips", "mips-linux-gnu"), ("mips64el", "mips64el-linux-gnuabi64")])
def test_cores_of_other_cpus(tmp_path, qemu, triple):
    require_core_files()
    program = waiters("-static", cc=f"{triple}-gcc")
    run("sh", "-c", 'echo 0 >/proc/self/coredump_filter; exec "$@"', "sh", require(f"qemu-{qemu}"), program, "abort",
        cwd=tmp_path, preexec_fn=allow_cores, check=False)
    trace = backtrace("--no-source", "--core", *tmp_path.glob("qemu_*.core"), "--exe", program)
    # QEMU does not swap the bytes of a futex that inherits priority, so the C library gives up and sleeps.
    given_up = {"inheriting": ("mutex", None, None)} if qemu in ("ppc64", "mips") else {}
    assert found_waits(trace) == {**EXPECTED, **given_up}
    assert_deadlock(trace)
