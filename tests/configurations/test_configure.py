"""configure's answers, and the server that is built for a small system."""
import re
import subprocess
from pathlib import Path

import pytest

from support.builds import ENVIRONMENT, build
from support.debugging import gdb
from support.tools import ROOT, compile_program, require, run

pytestmark = pytest.mark.plain_build
SMALL = ["--enable-static", "--server-only", "--without-libelf"]


def configure(folder, *options):
    return run(ROOT / "configure", *options, cwd=folder, env=ENVIRONMENT, check=False)


@pytest.mark.parametrize("options, status, message", [
    (["--frobnicate"], 2, "unknown option '--frobnicate'"),
    (["--without-curses"], 2, "the libraries are: libelf"),
    (["--host=vax-linux-gnu"], 1, "install gcc-vax-linux-gnu"),
    (["CC=musl-gcc"], 1, "libelf was not found: install libelf-dev"),
])
def test_refusal_is_one_line(options, status, message, tmp_path):
    require("musl-gcc")
    result = configure(tmp_path, *options)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1) and message in result.stderr


def test_another_makefile_is_left_alone(tmp_path):
    (tmp_path / "Makefile").write_text("mine:\n")
    assert configure(tmp_path, *SMALL).returncode == 1
    assert (tmp_path / "Makefile").read_text() == "mine:\n"


def test_flags_reach_make_unchanged(tmp_path):
    flags = "-Wl,-rpath,$ORIGIN/a#b"
    assert configure(tmp_path, "--server-only", "--without-libelf", f"LDFLAGS={flags}").returncode == 0
    shown = run("make", "--eval=show:;@: $(info $(LDFLAGS))", "show", cwd=tmp_path, env=ENVIRONMENT).stdout
    assert shown.strip() == flags


@pytest.fixture(scope="module")
def musl_server():
    return build("musl-server", [f"CC={require('musl-gcc')}", *SMALL]) / "bin" / "unspool-server"


def test_musl_server_is_small(musl_server, tmp_path, spawn):
    run("strip", musl_server, "-o", tmp_path / "server")
    assert (tmp_path / "server").stat().st_size <= 400_000
    server = spawn(tmp_path / "server", "--multi", "127.0.0.1:0", stderr=subprocess.PIPE)
    assert "Listening" in server.stderr.readline()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{server.pid}/status").read_text())[1]) * 1024 < 2_000_000


def test_musl_server_debugs_on_a_kernel_with_only_old_calls(musl_server):
    old_kernel = compile_program("configurations/old_kernel.c")
    subject = compile_program("boards/programs/subject.c", flags=("-O1", "-g", "-D_GNU_SOURCE"))
    output = gdb(f"target remote | {old_kernel} {musl_server} - {subject} count",
                 "set breakpoint condition-evaluation target", "break counted if hits < 0", "break finished",
                 "continue", "print hits", "print add(40, 2)", "monitor bt", "delete", "continue",
                 program=subject, sysroot="target:")
    assert re.search(r"(?s)Breakpoint 2, finished.*= 160\n.*= 42\n.*#3 .*exited normally", output), output
