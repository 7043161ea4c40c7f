"""Paths with spaces, with names that are not ASCII, and with bytes that are not UTF-8, through every source."""
import json
import os
import re
import shutil
import unicodedata
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.scenes import assert_lines, assert_whole, crash, line_of, scenes, waiting
from support.tools import SERVER, UNSPOOL, backtrace, require, run

NAMES = {"spaces": "my files/a b.", "unicode": "répertoire/程序 😀", "bytes": os.fsdecode(b"d\xe9j\xe0/\xff\xfe 'x\"")}


@pytest.fixture(params=NAMES)
def program(request, tmp_path):
    """A stripped program, whose debug file is in a folder beside it."""
    path = tmp_path / NAMES[request.param]
    (path.parent / path.parent.name).mkdir(parents=True)
    debug_file = path.parent / path.parent.name / f"{path.name}.debug"
    run("objcopy", "--only-keep-debug", scenes(), debug_file)
    run("objcopy", "--strip-all", "--add-gnu-debuglink", debug_file, scenes(), path)
    return path


def debug_options(program):
    return "--debug-dir", program.parent / program.parent.name


def as_json(path):
    return re.sub("[\udc80-\udcff]", "\ufffd", str(path))


def test_a_live_process_and_its_saved_trace(spawn, program):
    pid = waiting(spawn, program, "read").pid
    saved = program.with_name(program.name + ".json")
    run(UNSPOOL, "bt", "--json", "--no-source", "-o", saved, pid)
    for trace in (backtrace(pid, *debug_options(program)),
                  json.loads(run(UNSPOOL, "symbolize", "--json", saved, *debug_options(program)).stdout)):
        assert_lines(trace)
        assert trace["threads"][0]["frames"][1]["module"] == as_json(program)


def test_a_core_whose_files_are_in_a_sysroot(spawn, program, tmp_path):
    core = crash(spawn, program.parent, program, "fault")
    core = core.rename(tmp_path / (program.name + ".core"))
    sysroot = tmp_path / (program.parent.name + " root")
    moved = sysroot / program.relative_to("/")
    shutil.move(program.parent, moved.parent)
    trace = backtrace("--core", core, "--sysroot", sysroot, *debug_options(moved))
    assert_whole(trace["threads"][0], "fault")
    assert (trace["threads"][0]["frames"][0]["line"], trace["warnings"]) == (line_of("fault")[1], [])


@pytest.mark.parametrize("server, options", [("ours", []), ("ours", ["--registers"]), ("gdbserver", [])])
def test_a_file_that_only_the_stub_can_give(spawn, program, server, options):
    """The program is in a mount namespace of its own, and its threads have its name."""
    if run("unshare", "--mount", "true", check=False).returncode:
        pytest.skip("mount namespaces are not allowed")
    install = 'mount -t tmpfs none "${0%/*}" && cp "$1" "$0" && exec "$0" read'
    pid = waiting(spawn, "unshare", "--mount", "sh", "-c", install, program, scenes()).pid
    program.unlink()
    command = f"| '{SERVER if server == 'ours' else require('gdbserver')}' --once --attach - {pid}"
    trace = backtrace("--remote", command, "--detach", *options)
    assert_lines(trace)
    assert trace["threads"][0]["frames"][1]["module"] == as_json(program)


def test_a_profile(spawn, program):
    pid, output = waiting(spawn, program, "read").pid, Path(f"{program}.svg")
    run(UNSPOOL, "profile", pid, "--wall", "--duration", 0.1, "-o", output, *debug_options(program))
    labels = [text.text for text in ElementTree.parse(output).iter("{http://www.w3.org/2000/svg}text")]
    assert as_json(program.name) in labels and "library_hidden" in labels


def test_columns_line_up_past_wide_characters(spawn, tmp_path):
    program = shutil.copy(scenes(), tmp_path / "程序 e\u0301")
    lines = run(UNSPOOL, "bt", "--no-source", waiting(spawn, program, "read").pid).stdout.splitlines()

    def width(text):
        return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) == "W") for c in text)

    assert len({width(line) for line in lines if line.endswith(" cfi")}) == 1
