"""Replays the same stops to gdb and lldb through a stub, and prints the accuracy table in Markdown.

Run it as `make truth-table [TRUTH='ARGUMENTS']`. The peers' scores are kept beside the recordings."""
import argparse
import json
import os
import re
import resource
import shlex
import socket
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from support.debugging import gdb_command, lldb_command
from support.tools import SEED
from truth.corpus import PROGRAMS
from truth.harness import VARIANTS, Recording

ROWS = {
    "x86-64": "x86_64-static", "x86-64, musl": "x86_64-musl-static", "i386": "i386-static",
    "AArch64": "aarch64-static", "ARM, Thumb-2": "arm-static", "Thumb-1, newlib": "arm-thumb1",
    "RISC-V 64": "riscv64-static", "RISC-V 32, no libc": "riscv32-O2",
    "PowerPC64 LE": "ppc64le-static", "PowerPC64 BE": "ppc64-static",
    "MIPS64 LE": "mips64el-static", "MIPS64 BE": "mips64-static", "MIPS32 LE": "mipsel-static",
    "MIPS32 BE": "mips-static", "PA-RISC": "hppa-static",
}
LLDB_CPUS = {"x86_64", "i386", "aarch64", "arm", "riscv64", "riscv32", "ppc64le"}
PC_TAG_BITS = {"arm": 1, "hppa": 3}
FRAME_LIMIT = 24
CPU_SECONDS = 8  # for one peer and one variant
FEWEST_ANSWERS = 10

GDB_SCRIPT = f"""
def physical_pcs():
    try:
        frame = gdb.newest_frame()
        for _ in range({FRAME_LIMIT}):
            if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                yield frame.pc()
            frame = frame.older()
            if frame is None:
                return
    except gdb.error:
        return
while gdb.selected_inferior().pid:
    print("trace", *physical_pcs(), flush=True)
    gdb.execute("continue", to_string=True)
"""

LLDB_SCRIPT = f"""
process = lldb.debugger.GetSelectedTarget().GetProcess()
while process.GetState() == lldb.eStateStopped:
    frames = (process.GetThreadAtIndex(0).GetFrameAtIndex(index) for index in range({FRAME_LIMIT}))
    print("trace", *(frame.GetPC() for frame in frames if frame.IsValid() and not frame.IsInlined()), flush=True)
    process.Continue()
"""


def transcript(command, directory, seconds):
    """The limit is on CPU time, so that a busy machine changes no score."""
    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace",
                          preexec_fn=limit, env={**os.environ, "HOME": str(directory)}).stdout


def ask_gdb(stub, file, tables, directory, seconds):
    (directory / "walk.py").write_text(GDB_SCRIPT)
    # By default gdb does not look for the start of a MIPS function that has no symbol.
    settings = ["backtrace past-main on", "backtrace past-entry on", "heuristic-fence-post 4096", "remotetimeout 600"]
    commands = [*(f"set {setting}" for setting in settings), *([f"add-symbol-file {tables}"] if tables else []),
                f"target remote | sh {stub}", f"source {directory}/walk.py"]
    return transcript(gdb_command(*commands, program=file, gdb="gdb-multiarch"), directory, seconds)


def ask_lldb(stub, file, tables, directory, seconds):
    (directory / "walk.py").write_text(LLDB_SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        accept = f"import os, socket; os.dup2(socket.socket(fileno={listener.fileno()}).accept()[0].detach(), 0); " \
                 f"os.execlp('sh', 'sh', '{stub}')"
        with subprocess.Popen(["python3", "-c", accept], pass_fds=[listener.fileno()]) as server:
            try:
                return transcript(lldb_command(f"target create {file}" + (f" --symfile {tables}" if tables else ""),
                                               f"gdb-remote 127.0.0.1:{listener.getsockname()[1]}",
                                               "target modules load --slide 0 --file program",
                                               f"script exec(open('{directory}/walk.py').read())"),
                                  directory, seconds)
            finally:
                server.kill()


def ask_peer(name, recording, variant, truths, tables=None, seconds=CPU_SECONDS):
    """Its traces for the leading stops, until it gives up or runs out of time."""
    with tempfile.TemporaryDirectory() as directory:
        ask = ask_gdb if name == "gdb" else ask_lldb
        # The list of stops can be too long for one argument.
        stub = Path(directory, "stub.sh")
        stub.write_text("exec " + shlex.join(recording.stub_command(variant, truths)))
        output = ask(stub, recording.file(variant), tables, Path(directory), seconds)
    tags = PC_TAG_BITS.get(recording.program.cpu, 0)
    return [[int(pc) & ~tags for pc in line.split()] for line in re.findall(r"^trace(.*)\n", output, re.M)]


def score_peer(name, recording, variant, truths):
    """Counts verdicts. What a peer shows beyond main is not held against it, and SP and registers are not checked."""
    kept = recording.directory / f"{name}-{variant}-{SEED}-{len(truths)}.json"
    if not kept.exists():
        traces = ask_peer(name, recording, variant, truths)
        verdicts = [truth.verdict(pcs[:truth.needed]) for truth, pcs in zip(truths, traces)]
        kept.write_text(json.dumps(Counter(verdicts + ["unanswered"] * (len(truths) - len(verdicts)))))
    return Counter(json.loads(kept.read_text()))


def cell(verdicts):
    answered = sum(verdicts.values()) - verdicts["unanswered"]
    if answered < FEWEST_ANSWERS:
        return "no answer"
    note = f" of {answered}" if verdicts["unanswered"] else ""
    return f"{100 * verdicts['exact'] / answered:.1f} ({100 * verdicts['false'] / answered:.1f}){note}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=ROWS.values())
    parser.add_argument("--stops", type=int, default=100, help="about how many to replay to each debugger")
    parser.add_argument("--tools", default="unspool,gdb,lldb", type=lambda text: text.split(","))
    options = parser.parse_args()
    print("| Program | Stops | Tool | As built | Tables removed | Also stripped |\n|---|---|---|---|---|---|")
    for title, name in ROWS.items():
        if name not in options.programs:
            continue
        recording = Recording(next(program for program in PROGRAMS if program.name == name))
        truths = recording.truths(max(recording.stop_count // options.stops, 1))
        for tool in options.tools:
            if tool == "unspool":
                scores = [recording.replay(variant).verdicts for variant in VARIANTS]
            elif tool == "gdb" or recording.program.cpu in LLDB_CPUS:
                scores = [score_peer(tool, recording, variant, truths) for variant in VARIANTS]
            else:
                continue
            print(f"| {title} | {sum(scores[0].values()):,} | {tool} | {' | '.join(map(cell, scores))} |", flush=True)
            title = ""


if __name__ == "__main__":
    main()
