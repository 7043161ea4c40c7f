"""`unspool bt` of several processes, and threads and source files by the names that people know."""
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support.scenes import assert_refused, build_id, scenes, states, until, waiting
from support.tools import ROOT, UNSPOOL, backtrace, compile_program, require, run


def documents(*arguments):
    return [json.loads(line) for line in run(UNSPOOL, "bt", "--json", *arguments).stdout.splitlines()]


@pytest.fixture
def service(spawn):
    """A shell, with a child that is a shell too, and a waiting program beneath each."""
    master = spawn("sh", "-c", 'exec 3<&0; "$0" read <&3 & ("$0" read <&3; :) & wait', scenes(), start_new_session=True)
    assert master.stdout.readline() == master.stdout.readline() == "ready\n"

    def family(pid):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [pid, *(member for child in children for member in family(int(child)))]

    pids = family(master.pid)
    until(lambda: all(states(pid) == {"S"} for pid in pids), "them block")
    yield pids
    os.killpg(master.pid, signal.SIGKILL)


def test_each_process_gets_the_trace_that_it_would_alone(service):
    found = documents("--tree", service[0])
    assert found[0]["pid"] == service[0] and sorted(trace["pid"] for trace in found) == sorted(service)
    assert found == [backtrace(trace["pid"]) for trace in found]
    assert [trace["command"] for trace in found].count([str(scenes()), "read"]) == 2
    again = run(UNSPOOL, "symbolize", "--json", input="".join(json.dumps(trace) + "\n" for trace in found)).stdout
    assert [json.loads(line)["command"] for line in again.splitlines()] == [trace["command"] for trace in found]
    assert all(states(pid) == {"S"} for pid in service)


def test_stacks_are_grouped_across_processes(service):
    plain = run(UNSPOOL, "bt", "--tree", service[0]).stdout
    assert len(re.findall(r"^Process (\d+): .*\nThread \1 ", plain, re.M)) == 4
    saved = run(UNSPOOL, "bt", "--tree", "--json", service[0]).stdout
    headings = re.compile("^Process .*", re.M)
    assert headings.findall(run(UNSPOOL, "symbolize", input=saved).stdout) == headings.findall(plain)
    first = saved.splitlines()[0]
    minified, indented = (run(UNSPOOL, "symbolize", input=text).stdout
                          for text in (first, json.dumps(json.loads(first), indent=1)))
    assert minified == indented
    grouped = run(UNSPOOL, "bt", "--tree", "--group", service[0]).stdout
    first, second = re.findall(rf"^Process (\d+): {re.escape(str(scenes()))} read$", grouped, re.M)
    assert re.search(rf'\n\n2 threads: {first}(-|, ){second} "scenes"\n', grouped)
    assert plain.count(" library_entry+") == 2 and grouped.count(" library_entry+") == 1 and "\n\n\n" not in grouped


def test_a_group_names_the_processes_of_its_threads(spawn):
    first, second = (waiting(spawn, scenes(), "workers", 2).pid for _ in range(2))
    grouped = run(UNSPOOL, "bt", "--no-source", "--group", first, second).stdout
    assert re.search(rf'^4 threads: .* "worker" in processes {first}, {second}$', grouped, re.M)


@pytest.mark.plain_build
def test_a_debug_file_is_read_as_often_for_many_processes_as_for_one(spawn, tmp_path):
    run("strip", scenes(), "-o", tmp_path / "stripped")
    debug_file = tmp_path / ".build-id" / build_id(scenes())[:2] / f"{build_id(scenes())[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    shutil.copy(scenes(), debug_file)
    pids = [waiting(spawn, tmp_path / "stripped", "read").pid for _ in range(4)]

    def opens(*chosen):
        result = run(require("strace"), "-e", "trace=openat", UNSPOOL, "bt", "--debug-dir", tmp_path, *chosen)
        assert result.stdout.count("scenes.c:") >= len(chosen)
        return result.stderr.count(str(debug_file))

    assert opens(*pids) == opens(pids[0]) > 0


def test_one_failure_loses_no_other_process(spawn):
    pid = waiting(spawn, scenes(), "read").pid
    result = run(UNSPOOL, "bt", "--no-source", 2**31 - 1, "-p", pid, pid, check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and str(2**31 - 1) in result.stderr
    assert result.stdout.startswith(f"Process {pid}: ") and result.stdout.count("Thread ") == 1


def test_threads_by_name(spawn):
    pid, other = waiting(spawn, scenes(), "workers", 2).pid, waiting(spawn, scenes(), "read").pid
    whole = backtrace("--no-source", pid)
    name = whole["threads"][1]["name"]
    named = [thread for thread in whole["threads"] if thread["name"] == name]
    assert 0 < len(named) < 3 and backtrace("--no-source", "--thread", name, pid)["threads"] == named
    assert [trace["pid"] for trace in documents("--no-source", "--thread", name, other, pid)] == [pid]
    saved = run(UNSPOOL, "symbolize", "--json", "--no-source", "--thread", name, input=json.dumps(whole)).stdout
    assert len(json.loads(saved)["threads"]) == len(named)
    assert f'Thread {named[0]["tid"]} ' in run(UNSPOOL, "shell", "--no-source", pid, input=f"thread {name}").stdout
    for pids in [pid], [pid, other]:
        assert_refused("bt", "--thread", "nobody", *pids, saying="no thread named 'nobody'")


def test_source_that_was_compiled_elsewhere(spawn):
    program = compile_program("programs/scenes/scenes.c", "programs/scenes/library.c",
                              flags=("-O2", "-g", "-pthread", f"-fdebug-prefix-map={ROOT}=/builder/job"))
    pid = waiting(spawn, program, "read").pid
    missing = "/builder/job/tests/programs/scenes/scenes.c was not found; --source-map"
    for rule, is_found in (f"/builder/job={ROOT}", True), (f"/builder/job/={ROOT}/", True), ("/build=/", False):
        result = run(UNSPOOL, "bt", "--source", "--source-map", "/builder=/none", "--source-map", rule, pid)
        assert ("line of perform" in result.stdout, result.stderr.count(missing)) == (is_found, not is_found)
