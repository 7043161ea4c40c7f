"""Files that were deleted, replaced or lie in another namespace. A file that does not match never lends its names."""
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.scenes import SOURCES, assert_lines, assert_whole, dump_core, scenes, states, until, waiting
from support.tools import backtrace, compile_program, functions, require, run


def library(*flags):
    return compile_program(SOURCES[1], flags=("-O2", "-g", "-shared", "-fPIC", *flags), name="libscene.so")


def user_of_library():
    return compile_program(SOURCES[0], flags=("-O2", "-g", "-pthread", f"-L{library().parent}", "-lscene",
                                              "-Wl,-rpath,$ORIGIN/lib"))


@pytest.fixture
def installed(tmp_path):
    """A program and its library, under a path with a space and an accent."""
    directory = tmp_path / "café noir"
    (directory / "lib").mkdir(parents=True)
    return Path(shutil.copy(user_of_library(), directory)), Path(shutil.copy(library(), directory / "lib"))


def replace(path, other):
    path.unlink()
    shutil.copy(other, path)


def change_outside(path, outside):
    path.unlink()
    if outside == "another file":
        shutil.copy(library("-DOTHER_BUILD"), path)


def assert_no_false_frames(trace, live, lost):
    """A core has none of a lost file's code, so its trace may end early; but it says so, and skips nothing."""
    thread, whole = trace["threads"][0], [frame["pc"] for frame in live["threads"][0]["frames"] if not frame["inlined"]]
    pcs = [frame["pc"] for frame in thread["frames"] if not frame["inlined"]]
    assert pcs == whole[:len(pcs)] and (pcs == whole) == (thread["end"] == "outermost")
    inside = [frame for frame in thread["frames"] if frame["module"] == str(lost)]
    assert inside and all(frame["function"] is None and frame["line"] is None for frame in inside)
    assert any(str(lost) in warning for warning in trace["warnings"])


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
@pytest.mark.parametrize("which", [0, 1], ids=["executable", "library"])
def test_a_file_that_is_gone(spawn, tmp_path, installed, which, fate):
    process = waiting(spawn, installed[0], "read", cwd=tmp_path)
    lost = installed[which]
    (tmp_path / "kept").mkdir()
    shutil.copy(lost, tmp_path / "kept")
    if fate == "deleted":
        lost.unlink()
    else:
        replace(lost, library("-DOTHER_BUILD") if which else scenes("-g", "-DOTHER_BUILD"))

    live = backtrace(process.pid)
    assert live["threads"][0]["end"] == "outermost"
    if os.geteuid() == 0 or which == 0:  # only root can open a deleted library
        assert_lines(live)
    until(lambda: states(process.pid) == {"S"}, "it block again")
    core = dump_core(process, tmp_path, signal.SIGABRT)
    trace = backtrace("--core", core)
    assert_no_false_frames(trace, live, lost)
    assert ("does not match" in " ".join(trace["warnings"])) == (fate == "replaced")
    assert_lines(backtrace("--core", core, "--debug-dir", tmp_path / "kept"))


@pytest.mark.parametrize("outside", ["another file", "nothing"])
def test_another_mount_and_pid_namespace(spawn, tmp_path, installed, outside):
    unshare = [require("unshare"), "--mount", "--pid", "--kill-child"]
    if run(*unshare, "true", check=False).returncode != 0:
        pytest.skip("namespaces cannot be made here")
    program, path = installed
    inside = shutil.copytree(path.parent, tmp_path / "inside")
    change_outside(path, outside)
    parent = waiting(spawn, *unshare, "sh", "-c", 'mount --bind "$1" "$2" && exec "$3" workers 1', "sh", inside,
                     path.parent, program, cwd=tmp_path)
    pid = int(Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text())
    until(lambda: states(pid) == {"S"}, "the program block")

    live = backtrace(pid)
    assert_whole(live["threads"][0], "await_input", "with_workers")
    assert (live["warnings"], len(live["threads"])) == ([], 2)
    assert "library_inlined" in [frame["function"] for frame in live["threads"][0]["frames"]]


@pytest.mark.parametrize("outside", ["another file", "nothing"])
def test_a_core_from_another_mount_namespace(spawn, tmp_path, installed, outside):
    if run(require("unshare"), "--mount", "true", check=False).returncode != 0:
        pytest.skip("namespaces cannot be made here")
    program, path = installed
    sysroot = tmp_path / "image"
    inside = shutil.copytree(path.parent, sysroot / path.parent.relative_to("/"))
    change_outside(path, outside)
    process = waiting(spawn, "unshare", "--mount", "sh", "-c", 'mount --bind "$1" "$2" && exec "$3" read', "sh", inside,
                      path.parent, program, cwd=tmp_path)
    live = backtrace(process.pid)
    until(lambda: states(process.pid) == {"S"}, "it block again")
    core = dump_core(process, tmp_path, signal.SIGABRT)
    assert_no_false_frames(backtrace("--core", core), live, path)
    assert_lines(backtrace("--core", core, "--sysroot", sysroot))


def test_a_process_under_chroot(spawn, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("chroot needs root")
    shutil.copy(scenes("-g", "-static"), tmp_path)
    process = waiting(spawn, require("/usr/sbin/chroot"), tmp_path, "/scenes", "read")
    assert "library_hidden" in functions(backtrace(process.pid)["threads"][0])
