"""configure's answers, and the server that is built for a small system."""
import re
import subprocess
from pathlib import Path

import pytest

from support import watching
from support.builds import BARE, ENVIRONMENT, build
from support.debugging import gdb
from support.tableless import frame_names, install, stripped_static
from support.tools import ROOT, compile_program, require, run

pytestmark = pytest.mark.plain_build
SMALL = ["--enable-static", "--server-only", "--without-libelf"]


def configure(folder, *options):
    return run(ROOT / "configure", *options, cwd=folder, env=ENVIRONMENT, check=False)


@pytest.mark.parametrize("options, status, message", [
    (["--frobnicate"], 2, "unknown option '--frobnicate'"),
    (["--prefix"], 2, "--prefix needs a value"),
    (["x86_64-linux-gnu"], 2, "unknown option"),
    (["--program-prefix=my-"], 2, "cannot be renamed"),
    (["--disable-static", "--disable-shared"], 2, "no library"),
    (["--enable-option-checking=fatal", "--without-curses"], 2, "the libraries are: libelf"),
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


def settings(folder, *names):
    shown = "|".join(f"$({name})" for name in names)
    return run("make", f"--eval=show:;@: $(info {shown})", "show", cwd=folder, env=ENVIRONMENT).stdout[:-1].split("|")


def test_what_packagers_pass_to_every_script(tmp_path):
    triple = "x86_64-pc-linux-gnu"
    result = configure(tmp_path, f"--build={triple}", f"--host={triple}", f"--target={triple}", "--prefix", "/usr",
                       "--exec-prefix=/x", "--libdir=${prefix}/lib64", "--sysconfdir=/etc", "--localstatedir", "/var",
                       "--datarootdir=/d", "--program-prefix=", "--disable-silent-rules", "--disable-nls",
                       "--with-libtool-sysroot=/y", "--with-zlib=no", "--without-lzma", "--with-lzma", "CXX=g++",
                       "ac_cv_func_fork=yes")
    assert result.returncode == 0 and result.stderr.startswith(
        "configure: warning: unknown options: --disable-nls --with-libtool-sysroot (")
    assert settings(tmp_path, "bindir", "libdir", "includedir", "mandir", "V", "LIBS_ZLIB", "LIBS_LZMA") == [
        "/x/bin", "/usr/lib64", "/usr/include", "/d/man", "1", "", "-llzma"]
    result = configure(tmp_path, "--disable-option-checking", "--disable-nls", "--quiet", *SMALL)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    run("make", "distclean", cwd=tmp_path, env=ENVIRONMENT)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("options, static_programs, libraries", [
    ([], "no", {".a", ".so"}),
    (["--enable-static"], "yes", {".a"}),
    (["--enable-static", "--enable-shared"], "no", {".a", ".so"}),
    (["--disable-static", "--enable-shared"], "no", {".so"}),
    (["--disable-shared"], "no", {".a"}),
])
def test_static_and_shared(options, static_programs, libraries, tmp_path):
    assert configure(tmp_path, *options, *BARE).returncode == 0
    assert settings(tmp_path, "STATIC") == [static_programs]
    commands = run("make", "-n", "install", cwd=tmp_path, env=ENVIRONMENT).stdout
    assert set(re.findall(r"install -m \d+ build/lib/libunspool(\.a|\.so)", commands)) == libraries


@pytest.mark.parametrize("options, left_out", [
    (BARE, set()),
    ([*BARE, "--disable-tracepoints", "--enable-page-watchpoints=no"], {"TRACEPOINTS", "PAGE_WATCHPOINTS"}),
    ([*BARE, "--disable-tracepoints", "--disable-compiled-conditions", "--enable-tracepoints"],
     {"COMPILED_CONDITIONS"}),
    ([*SMALL, "CFLAGS=-Os"], {"TRACEPOINTS", "PAGE_WATCHPOINTS", "COMPILED_CONDITIONS"}),
    ([*SMALL, "CFLAGS=-Os", "--enable-page-watchpoints"], {"TRACEPOINTS", "COMPILED_CONDITIONS"}),
    ([*SMALL, "--disable-small", "--disable-tracepoints"], {"TRACEPOINTS"}),
])
def test_each_server_feature_has_a_switch(options, left_out, tmp_path):
    assert configure(tmp_path, "--enable-option-checking=fatal", *options).returncode == 0
    assert set(re.findall(r"-DHAS_(\w+)=0", settings(tmp_path, "FEATURES")[0])) == left_out


def test_a_target_installs_only_the_packages_that_it_needs(tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name, script in {"dpkg-query": "", "sudo": '"$@"', "apt-get": f'echo "$@" >>{tmp_path}/asked'}.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    options = {"cwd": tmp_path, "env": {**ENVIRONMENT, "PATH": f"{tools}:{ENVIRONMENT['PATH']}"}}
    run(ROOT / "configure", "--install-deps", *SMALL, **options)
    run("make", "-n", "demo", **options)
    asked = set((tmp_path / "asked").read_text().split())
    assert {"gcc", "gdb"} <= asked and not asked & {"rustc", "golang-go", "default-jdk-headless"}
    run("make", "-n", "check", check=False, **options)
    assert "rustc" in (tmp_path / "asked").read_text()


@pytest.fixture(scope="module")
def musl_server():
    return build("musl-server", [f"CC={require('musl-gcc')}", *SMALL]) / "bin" / "unspool-server"


def test_musl_server_is_small(musl_server, tmp_path, spawn):
    run("strip", musl_server, "-o", tmp_path / "server")
    assert (tmp_path / "server").stat().st_size <= 480_000
    server = spawn(tmp_path / "server", "--multi", "127.0.0.1:0", stderr=subprocess.PIPE)
    assert "Listening" in server.stderr.readline()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{server.pid}/status").read_text())[1]) * 1024 < 2_000_000


def test_musl_server_leaves_out_the_costly_features(musl_server):
    program = compile_program("programs/watched.c", flags=(*watching.FLAGS, "-no-pie"))
    output = gdb(f"target remote | {musl_server} - {program} plain", "break ready", "continue", "tstatus",
                 "watch -l *watched", "continue", "delete", "watch -l watched->words[0]", "continue", "kill",
                 program=program)
    assert re.search(r"(?s)Trace can not be run.*Could not insert hardware watchpoint 2.*New value = 7", output), output
    assert b"pages cannot be protected" not in musl_server.read_bytes()


def test_musl_server_gives_gdb_tables_with_no_libelf(musl_server, tmp_path):
    for program in install(tmp_path, cc="musl-gcc"), stripped_static(tmp_path):
        text = gdb(f"target remote | {musl_server} - {program} abort", "continue", "bt", program=program)
        assert 8 <= len(frame_names(text)) <= 11
        assert "0x0000000000000000" not in text and "Backtrace stopped" not in text


def test_musl_server_debugs_on_a_kernel_with_only_old_calls(musl_server):
    old_kernel = compile_program("configurations/old_kernel.c")
    subject = compile_program("boards/programs/subject.c", flags=("-O1", "-g", "-D_GNU_SOURCE"))
    output = gdb(f"target remote | {old_kernel} {musl_server} - {subject} count",
                 "set breakpoint condition-evaluation target", "break counted if hits < 0", "break finished",
                 "continue", "print hits", "print add(40, 2)", "monitor bt", "delete", "continue",
                 program=subject, sysroot="target:")
    assert re.search(r"(?s)Breakpoint 2, finished.*= 160\n.*= 42\n.*#3 .*exited normally", output), output
