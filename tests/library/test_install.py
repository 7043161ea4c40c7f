"""The product as a user gets it: built from a tarball or a clone, installed, and run with the source gone."""
import os
import shlex
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support.builds import ENVIRONMENT, make
from support.tools import BUILD, ROOT, require, run

pytestmark = pytest.mark.plain_build

UNPRIVILEGED = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture
def folder():
    """Somewhere that any user can reach, with a space and a letter beyond ASCII in its name."""
    with tempfile.TemporaryDirectory(prefix="unspool é ") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def unpack_tarball(folder):
    make("dist", cwd=BUILD.parent)
    [tarball] = BUILD.glob("unspool-*.tar.gz")
    run("tar", "-xf", tarball, "-C", folder)
    source = folder / tarball.name.removesuffix(".tar.gz")
    if (ROOT / ".git").exists():
        tracked = run("git", "-C", ROOT, "ls-files").stdout.splitlines()
        assert [name for name in tracked if not (source / name).exists()] == []
    return source


def clone(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(require("git"), "clone", "-q", ROOT, folder / "clone")
    return folder / "clone"


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def build_example(prefix, name, static=False):
    environment = {**ENVIRONMENT, "PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    # pkg-config writes for a shell, and escapes each byte that is not ASCII.
    command = ["cc", "-O2", "-Wall", "-Wextra", "-Werror", prefix / "share" / "unspool" / "examples" / f"{name}.c",
               "-o", prefix / name, "-static" if static else f"-Wl,-rpath,{prefix}/lib"]
    script = f'eval "$1 $(pkg-config --cflags --libs {"--static" * static} unspool)"'
    run("sh", "-c", script, "sh", shlex.join(map(str, command)), env=environment)
    return prefix / name


@pytest.mark.parametrize("obtain", [unpack_tarball, pytest.param(clone, marks=pytest.mark.full)])
def test_install_and_run(obtain, folder):
    source, prefix, staging = obtain(folder), folder / "prefix", folder / "staging"
    run("./configure", f"--prefix={prefix}", "CFLAGS=-O0", cwd=source, env=ENVIRONMENT)
    make("install", cwd=source)
    make("install-strip", f"DESTDIR={staging}", cwd=source)
    assert files_under(staging / prefix.relative_to("/")) == files_under(prefix)
    make("uninstall", f"DESTDIR={staging}", cwd=source)
    assert files_under(staging) == set()
    shutil.rmtree(source / "build" / "bin")
    demo = make("installcheck", cwd=source).stdout
    assert demo.count("ledger_sum") >= 2 and demo.count("emulation") >= 4 and not (source / "build" / "bin").exists()
    shutil.rmtree(source)
    assert files_under(prefix) >= {
        "bin/unspool", "bin/unspool-server", "include/unspool.h", "include/unspool/jit.h", "lib/libunspool.a",
        "lib/libunspool.so", "lib/libunspool.so.0", "lib/pkgconfig/unspool.pc", "share/unspool/unspool_gdb.py",
        "share/unspool/unspool_lldb.py", "share/man/man1/unspool.1", "share/man/man1/unspool-server.1",
        "share/bash-completion/completions/unspool"}

    environment = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "HOME": "/nonexistent"}
    user = {"cwd": prefix, "env": environment, **UNPRIVILEGED}
    for static in True, False:
        lines = run(build_example(prefix, "custom_reader", static), **user).stdout.splitlines()
        assert lines[:2] == ["print_stack, by cfi", "main, by cfi"] and int(lines[-1].split()[0]) > 0
    crash = run(build_example(prefix, "crash_handler"), check=False, **user)
    names = [line.split()[-1] for line in crash.stderr.splitlines()]
    assert (crash.returncode, names[:2], names[-1]) == (-signal.SIGSEGV, ["crash", "main"], "outermost")

    session = run(require("gdb"), "-nx", "-batch", "crash_handler",
                  "-ex", "target remote | unspool-server - ./crash_handler",
                  "-ex", "continue", "-ex", "monitor bt", "-ex", "kill", **user)
    assert "SIGSEGV" in session.stdout and "outermost" in session.stdout + session.stderr
    report = run("unspool", "bt", "--", "./crash_handler", check=False, **user)
    assert report.returncode == 128 + signal.SIGSEGV and " main+" in report.stdout
