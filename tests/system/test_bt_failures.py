"""Failing any one allocation or ptrace call must not crash `unspool`, leak, or leave the target stopped."""
import json
import os

import pytest

from support.debugging import Server
from support.scenes import crash, forbid_cores, scenes, states, status_field, until, waiting
from support.tools import SEED, UNSPOOL, backtrace, compile_program, run

pytestmark = pytest.mark.plain_build


def program():
    return scenes("-g", "-static")


def assert_runs(process):
    until(lambda: states(process.pid) == {"S"} and status_field(process.pid, "TracerPid") == "0", "the target run on")


def fail_each(tmp_path, kind, *arguments, statuses=(0, 1), after=lambda: None, one_in=1, **options):
    shim = compile_program("programs/fail_calls.c", flags=("-O2", "-D_GNU_SOURCE", "-shared", "-fPIC"))

    def attempt(number):
        environment = {**os.environ, "LD_PRELOAD": shim, "FAIL_REPORT": tmp_path / "report", kind: str(number)}
        result = run(UNSPOOL, *arguments, env=environment, check=False, preexec_fn=forbid_cores, timeout=60, **options)
        assert result.returncode in statuses, f"{kind}={number}: {result.stderr}"
        assert result.returncode != 1 or result.stderr.startswith("unspool: "), f"{kind}={number} gave no cause"
        if result.returncode == 0 and "--json" in arguments:
            json.loads(result.stdout)
        after()
        return [int(field) for field in (tmp_path / "report").read_text().split()]

    allocations, ptrace_calls, kept_by_libraries = attempt(0)
    count = allocations if kind == "FAIL_ALLOCATION" else ptrace_calls
    assert count > 5
    for number in range(1 + SEED % one_in, count + 1, one_in):
        assert attempt(number)[2] <= kept_by_libraries, f"{kind}={number} leaks"


@pytest.mark.parametrize("kind", ["FAIL_ALLOCATION", "FAIL_PTRACE"])
def test_a_live_process(spawn, tmp_path, kind):
    process = waiting(spawn, program(), "workers", 1)
    fail_each(tmp_path, kind, "bt", "--group", "--registers", process.pid, after=lambda: assert_runs(process))


@pytest.mark.parametrize("kind", ["FAIL_ALLOCATION", "FAIL_PTRACE"])
def test_a_launched_program(tmp_path, kind):
    fail_each(tmp_path, kind, "bt", "--no-source", "--", program(), "thread-fault", 0, statuses=(139, 1))


def test_a_core(spawn, tmp_path):
    fail_each(tmp_path, "FAIL_ALLOCATION", "bt", "--json", "--no-source", "--explain", "--core",
              crash(spawn, tmp_path, program(), "fault"))


def test_symbolize(spawn, tmp_path):
    trace = backtrace("--no-source", "--max-frames", 2, waiting(spawn, program(), "read").pid)
    fail_each(tmp_path, "FAIL_ALLOCATION", "symbolize", "--json", "--exe", program(), input=json.dumps(trace))


@pytest.mark.parametrize("options", [[], ["--registers"]], ids=["walked there", "walked here"])
def test_a_remote_stub(spawn, tmp_path, options):
    process = waiting(spawn, program(), "read")
    with Server("--multi", "127.0.0.1:0") as server:
        fail_each(tmp_path, "FAIL_ALLOCATION", "bt", "--no-source", "--remote", server.address, "--attach", process.pid,
                  *options, after=lambda: assert_runs(process), one_in=5)


@pytest.mark.parametrize("kind", ["FAIL_ALLOCATION", "FAIL_PTRACE"])
def test_a_profile(tmp_path, kind):
    fail_each(tmp_path, kind, "profile", "--no-source", "--wall", "-o", tmp_path / "folded", "--", program(),
              "thread-fault", 0, statuses=(139, 1))


@pytest.mark.parametrize("command", [["bt", "--registers"], ["profile", "--wall", "--duration", 0.05]])
def test_lasting_ptrace_failures_spoil_no_call(spawn, command):
    shim = compile_program("programs/fail_calls.c", flags=("-O2", "-D_GNU_SOURCE", "-shared", "-fPIC"))
    blocking = compile_program("programs/blocking.c",
                               flags=("-O2", "-D_GNU_SOURCE", "-pthread", "-static", "-DVARYING_FRAMES"))
    for first in range(40 + SEED % 60, 400, 60):
        process = spawn(blocking)
        process.stdout.readline()
        assert_runs(process)
        settings = {"LD_PRELOAD": shim, "FAIL_PTRACE": str(first), "FAIL_COUNT": "20"}
        result = run(UNSPOOL, *command, "--no-source", process.pid, env={**os.environ, **settings}, check=False)
        assert result.returncode in (0, 1)
        assert process.communicate("\n")[0] == "done\n", first
