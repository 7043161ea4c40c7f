"""The handler that one call, or LD_PRELOAD, installs."""
import json
import os
import re
import resource
import signal
import subprocess

import pytest

from support.deaths import CAUSES, deaths
from support.tools import BUILD, ROOT, UNSPOOL, functions, run

pytestmark = pytest.mark.plain_build
LIBRARY = BUILD.resolve() / "lib"


def limit():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


def preloaded(tmp_path):
    return {"cwd": tmp_path, "preexec_fn": limit,
            "env": {**os.environ, "LD_PRELOAD": str(LIBRARY / "libunspool-crash.so"), "TMPDIR": str(tmp_path)}}


def saved(tmp_path):
    path, = tmp_path.glob("*.json")
    return path, json.loads(path.read_text())["threads"][0]


@pytest.mark.parametrize("death", CAUSES)
def test_the_cause_is_said_and_the_signal_takes_its_course(death, tmp_path):
    alone = run(deaths(), death, check=False, cwd=tmp_path, preexec_fn=limit)
    result = run(deaths(), death, check=False, **preloaded(tmp_path))
    assert result.returncode == alone.returncode < 0
    kind, text = CAUSES[death]
    report = result.stderr[result.stderr.index("Thread "):]
    assert re.fullmatch(f"  {text}", report.splitlines()[1]) and "\033" not in report, report
    assert "end: outermost frame" in report and len(report.splitlines()) < 80
    assert saved(tmp_path)[1]["cause"]["kind"] == kind


def test_one_call_gives_demangled_frames_and_a_trace_that_symbolize_reads(tmp_path):
    program = deaths("-g", "-DINSTALL", f"-I{ROOT}/include", f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-lunspool")
    result = run(program, "null", check=False, cwd=tmp_path, preexec_fn=limit)
    assert result.returncode == -signal.SIGSEGV and "shop::store(unsigned long)+0x" in result.stderr
    path, _ = saved(tmp_path)
    thread, = json.loads(run(UNSPOOL, "symbolize", "--json", path).stdout)["threads"]
    assert thread["frames"][0]["file"].endswith("deaths.cc") and "main" in functions(thread)
    assert (thread["cause"]["kind"], thread["end"]) == ("null-pointer", "outermost")


def test_frames_beyond_damage_are_shown_apart(tmp_path):
    report = run(deaths(), "smash", check=False, **preloaded(tmp_path)).stderr
    certain, recovered = report.split("  damage: a return address is 0x4141414141414141")
    assert "stack smashing detected" in certain and "intact" not in certain
    assert "shop::intact<6>()" in recovered and "main+0x" in recovered


def test_a_sender_is_named_and_a_closed_pipe_changes_nothing(spawn, tmp_path):
    process = spawn(deaths(), "wait", stderr=subprocess.PIPE, **preloaded(tmp_path))
    assert process.stdout.readline() == "ready\n"
    process.stderr.close()
    process.send_signal(signal.SIGABRT)
    assert process.wait() == -signal.SIGABRT
    assert saved(tmp_path)[1]["cause"]["text"] == f"SIGABRT was sent by process {os.getpid()}, of user {os.getuid()}"


def test_a_file_that_exists_is_kept(tmp_path):
    (tmp_path / "kept").write_text("mine")
    settings = preloaded(tmp_path)
    settings["env"]["UNSPOOL_CRASH_JSON"] = "kept"
    assert "this file exists: kept" in run(deaths(), "null", check=False, **settings).stderr
    assert (tmp_path / "kept").read_text() == "mine"


def test_libraries_that_were_opened_later(tmp_path):
    """Python opens libffi and libstdc++ as it runs. The functions that lead to abort never return, so only their tables
    can unwind them."""
    script = "import ctypes; ctypes.CDLL('libstdc++.so.6')._ZSt20__throw_length_errorPKc(b'too long')"
    report = run("/usr/bin/python3", "-c", script, check=False, **preloaded(tmp_path)).stderr
    assert re.search(r" std::terminate\(\)\+.* __cxa_throw\+.* ffi_call\+.*  end: outermost", report, re.S), report
    path, thread = saved(tmp_path)
    assert thread["cause"]["text"].endswith("std::length_error: too long")
    assert run(UNSPOOL, "symbolize", "--no-source", path).stderr == ""
