"""The programs in programs/scenes/, brought to a known state, and what their stacks must be."""
import re
import resource
import subprocess
import time
from pathlib import Path

import pytest

from support.tools import ROOT, UNSPOOL, compile_program, functions, require, run

SOURCES = ("programs/scenes/scenes.c", "programs/scenes/library.c")
CALLERS = ["perform", "library_hidden", "library_entry", "main"]
LEVELS = ["await_input", "perform_inner", "perform_outer", "perform", "library_inlined", "library_hidden",
          "library_entry", "main"]


def scenes(*flags, cc="gcc"):
    return compile_program(*SOURCES, flags=("-O2", "-pthread", *(flags or ("-g",))), cc=cc)


def line_of(name, *files):
    """The file and line that carry the mark "line of NAME"."""
    for file in files or ("scenes.c", "library.c"):
        for number, text in enumerate((ROOT / "tests/programs/scenes" / file).read_text().splitlines(), 1):
            if f"/* line of {name} */" in text:
                return file, number
    raise KeyError(name)


def until(condition, what):
    """For states that only /proc shows."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(0.005)


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(errors="replace"), re.M)[1]


def states(pid):
    return {status_field(task.name, "State") for task in Path(f"/proc/{pid}/task").iterdir()}


def allow_cores():
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))


def forbid_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def waiting(spawn, *command, **options):
    """A process that has said "ready", with every thread blocked."""
    process = spawn(*command, preexec_fn=allow_cores, **options)
    assert process.stdout.readline() == "ready\n"
    until(lambda: states(process.pid) <= set("SZ"), "the program block")
    return process


def require_core_files():
    """The machine's core_pattern is never changed."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if not re.fullmatch(r"core[^/]*\n", pattern) or resource.getrlimit(resource.RLIMIT_CORE)[1] == 0:
        pytest.skip(f"the kernel does not write cores to the working directory (core_pattern is {pattern.strip()})")


def dump_core(process, directory, signal=None):
    """The kernel's core of a process that was started in `directory`."""
    require_core_files()
    if signal:
        process.send_signal(signal)
    assert process.wait() < 0
    core, = Path(directory).glob("core*")
    return core


def crash(spawn, directory, *command):
    return dump_core(spawn(*command, cwd=directory, preexec_fn=allow_cores), directory)


def gcore(pid, directory):
    run(require("gcore"), "-o", directory / "gcore", pid)
    return directory / f"gcore.{pid}"


def holds_run(names, expected):
    return any(names[start:start + len(expected)] == expected for start in range(len(names)))


def assert_whole(thread, *innermost):
    """The thread's stack is a scene's, from `innermost` through main to a clean end."""
    assert holds_run(functions(thread), [*innermost, *CALLERS]), functions(thread)
    assert thread["end"] == "outermost", thread["end_detail"]


def places(thread):
    return [(frame["function"], frame["file"] and Path(frame["file"]).name, frame["line"])
            for frame in thread["frames"]]


def assert_lines(trace):
    """Every inline level of the "read" scene has its name, file and line."""
    assert holds_run(places(trace["threads"][0]), [(name, *line_of(name)) for name in LEVELS]), \
        (places(trace["threads"][0]), trace["warnings"])
    assert trace["warnings"] == []


def assert_refused(*arguments, saying, status=1, **options):
    """One line on standard error that matches `saying`, and nothing else."""
    result = run(UNSPOOL, *arguments, check=False, **options)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert re.fullmatch(rf"unspool: .*{saying}.*\n", result.stderr), result.stderr


def build_id(path):
    return re.search(r"Build ID: (\w+)", subprocess.getoutput(f"readelf -n '{path}'"))[1]
