"""Runs GDB's own test suite against unspool-server: every test that passes with gdbserver must pass with us.

gdbserver is run only for a file in which we fail a test, or pass fewer than files.txt says that it does.
"""
import argparse
import collections
import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ARCHIVE = Path("/usr/src/gdb.tar.xz")
AGENT = Path("/usr/lib/libinproctrace.so")
BOARDS = {"extended": "native-extended-gdbserver", "plain": "native-gdbserver"}
MEMBERS = ("gdb/testsuite", "gdb/features", "gdb/syscalls", "gdb/contrib", "gdb/*.mk", "include/dwarf2.*",
           "config.guess", "config.sub", "install-sh")
FILE_TIME_LIMIT = 1800

Job = collections.namedtuple("Job", "file board expected")


def rows(name):
    return [line for line in (HERE / name).read_text().splitlines() if line.strip() and not line.startswith("#")]


def jobs_for(options):
    listed = {words[0]: words[1:] for words in map(str.split, rows("files.txt"))}
    for file in options.files or [file for file, words in listed.items() if "quick" in words or not options.quick]:
        for board, expected in zip(BOARDS, listed.get(file, ["0", "0"])):
            if expected != "-" and board in (options.board or BOARDS):
                yield Job(file, board, int(expected))


def is_excepted(file, test):
    exceptions = [[field.strip() for field in row.split(" | ")] for row in rows("exceptions.txt")]
    return any(file == name and re.search(pattern, test) for name, pattern, _ in exceptions)


def unpack(work):
    """Gives the suite's directory, configured once under `work`."""
    suite = work / "source" / "gdb" / "testsuite"
    if not (work / "site.exp").exists() or not all(any((work / "source").glob(member)) for member in MEMBERS):
        if not ARCHIVE.exists() or not shutil.which("runtest"):
            sys.exit("GDB's test suite is not installed: run packages/install gdb")
        (work / "source").mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "xf", ARCHIVE, "-C", work / "source", "--strip-components=1", "--wildcards",
                        "--no-wildcards-match-slash", *(f"*/{member}" for member in MEMBERS)], check=True)
        for command in ([suite / "configure"], ["make", "site.exp"]):
            subprocess.run(command, cwd=work, check=True, stdout=subprocess.DEVNULL, env=plain_environment())
    return suite


def plain_environment():
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "DEBUGINFOD"))}
    return {**kept, "SHELL": "/bin/sh"}


def offer_agent(directory):
    """Tests of ftrace link gdbserver's agent into their program, from where a build tree has it. We do not use it."""
    link = directory.parents[1] / "gdbserver" / AGENT.name
    link.parent.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(AGENT)


def run_file(work, job, server, label):
    """Counts each outcome by test. Namespaces keep gdbserver off the network, and leave no process behind."""
    directory = work / label / job.board / job.file.replace("/", "-")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    shutil.copy(work / "site.exp", directory)
    offer_agent(directory)
    isolate = ["unshare", *([] if os.getuid() == 0 else ["--map-root-user"]), "--net", "--pid", "--fork",
               "--mount-proc", "--kill-child", "sh", "-c", 'ip link set lo up && "$@"; exit', "sh"]
    runtest = ["runtest", "--tool", "gdb", f"--target_board={BOARDS[job.board]}", f"GDB={shutil.which('gdb')}",
               f"GDBSERVER={server}", "GDB_DATA_DIRECTORY=/usr/share/gdb", job.file]
    with open(directory / "runtest.log", "w") as log:
        subprocess.run(["timeout", "--signal=KILL", str(FILE_TIME_LIMIT), *isolate, *runtest], cwd=directory,
                       stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=plain_environment())
    shutil.rmtree(directory / "outputs", ignore_errors=True)
    summary = directory / "gdb.sum"
    text = summary.read_text(errors="replace") if summary.exists() else f"UNRESOLVED: {job.file}: runtest did not run"
    passed, failed = collections.Counter(), collections.Counter()
    for outcome, test in re.findall(r"^(PASS|KPASS|XPASS|FAIL|UNRESOLVED): \S+ (.*)$", text.replace(str(directory), ""),
                                    re.M):
        # By the suite's convention, a trailing remark in parentheses is no part of a test's name.
        (passed if outcome.endswith("PASS") else failed)[re.sub(r" \([^()]*\)$", "", test)] += 1
    return passed, failed


def check(work, server, job):
    """Gives how many tests passed, and the names of those that should have."""
    start = time.monotonic()
    passed, failed = run_file(work, job, server, "unspool")
    missing = []
    if failed or passed.total() < job.expected:
        peer = shutil.which("gdbserver") or sys.exit("gdbserver is not installed: run packages/install gdb")
        peer_passed, _ = run_file(work, job, peer, "gdbserver")
        missing = [test for test in peer_passed - passed if not is_excepted(job.file, test)]
        if job.expected and not peer_passed:
            missing = ["the suite could not run"]
    print(f"{'FAILED' if missing else 'ok':6} {job.file:48} {job.board:8} {passed.total():5} passed {failed.total():3} "
          f"failed {time.monotonic() - start:4.0f} s", *(f"\n         {test}" for test in missing[:10]), flush=True)
    if "UNSPOOL_RESULTS" in os.environ:
        with open(os.environ["UNSPOOL_RESULTS"], "a") as results:
            print("failed" if missing else "passed", f"{job.file}[{job.board}]", file=results)
    return passed.total(), missing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="where the suite is unpacked, and its logs are kept")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--board", action="append", choices=BOARDS)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("files", nargs="*", help="such as gdb.base/break.exp; the default is files.txt")
    options = parser.parse_args()
    work = options.work.resolve()
    unpack(work)
    with ThreadPoolExecutor(max(options.jobs, 1)) as pool:
        results = list(pool.map(lambda job: check(work, options.server.resolve(), job), jobs_for(options)))
    missing = sum(len(tests) for _, tests in results)
    print(f"{sum(passed for passed, _ in results)} tests passed; {missing} that pass with gdbserver did not")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
