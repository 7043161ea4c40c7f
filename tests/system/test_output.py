"""Text that is made to be read, and that stays text."""
import os
import pty
import re
import shutil
import subprocess
import termios

import pytest

from support.scenes import forbid_cores, line_of, scenes, waiting
from support.tools import UNSPOOL, backtrace, compile_program, run


def text(*arguments):
    return run(UNSPOOL, "bt", *arguments, check=False, preexec_fn=forbid_cores).stdout


def on_terminal(spawn, *command, columns=0, **environment):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    spawn(*command, stdout=theirs, preexec_fn=forbid_cores,
          env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment})
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal:
        try:
            while data := terminal.read(4096):
                output += data
        except OSError:  # how a terminal ends
            pass
    return output.decode()


@pytest.mark.parametrize("command", [["bt"], ["profile", "--no-perf", "--rate", 1]], ids=["bt", "profile"])
def test_an_empty_result_replaces_an_earlier_one(tmp_path, command):
    (tmp_path / "out").write_text("an earlier result\n")
    run(UNSPOOL, *command, "-o", tmp_path / "out", "--", "true")
    assert "earlier" not in (tmp_path / "out").read_text()


def test_the_layout():
    heading, cause, *frames, end = text("--", scenes(), "fault").splitlines()
    assert cause == "  null pointer: write to 0x120"
    assert re.fullmatch(r'Thread \d+ "scenes" \(SIGSEGV at 0x120\)', heading) and end == "  end: outermost frame"
    assert re.fullmatch(rf"  #0  0x[0-9a-f]{{16}}  fault\+0x\w+ +scenes.c:{line_of('fault')[1]} +scenes +registers",
                        frames[0])
    assert re.fullmatch(rf" {{6}}\(inlined\) {{11}}perform_inner +scenes.c:{line_of('perform_inner')[1]} +scenes",
                        frames[1])
    assert len({re.search(r" (scenes|libc.so.6)( |$)", line).start() for line in frames}) == 1
    assert len({line.index(" cfi") for line in frames if line.endswith(" cfi")}) == 1


def test_a_frame_with_no_name_goes_by_its_functions_start(spawn, tmp_path):
    run("strip", scenes(), "-o", tmp_path / "bare")
    pid = waiting(spawn, tmp_path / "bare", "read").pid
    frame = backtrace("--no-source", pid)["threads"][0]["frames"][1]
    offset = int(frame["offset"], 16)
    start = offset - (int(frame["pc"], 16) - int(frame["function_start"], 16))
    assert re.search(rf"#1  0x0*{frame['pc'][2:]}  sub_{start:x}\+{offset - start:#x} ", text("--no-source", pid))


def test_recursion_is_folded(spawn):
    pid = waiting(spawn, scenes(), "descend", 500).pid
    folded = text("--no-source", pid)
    assert "  ... #4 to #501: frame #3 repeats 498 more times\n  #502" in folded and folded.count("recurse") == 2
    assert text("--no-source", "--no-fold", pid).count("recurse") == 500


def test_a_cycle_of_several_functions_is_folded(spawn):
    script = "def nest(n): return list(map(nest, [n - 1])) if n else [print('ready', flush=True), input()]\n"
    lines = text("--no-source", waiting(spawn, "/usr/bin/python3", "-c", script + "nest(200)").pid).splitlines()
    index = next(index for index, line in enumerate(lines) if line.startswith("  ..."))
    hidden_from, hidden_to, first, last, times = map(int, re.findall(r"\d+", lines[index]))
    assert last > first and times > 150 and hidden_to - hidden_from + 1 == (last - first + 1) * times
    assert lines[index + 1].startswith(f"  #{hidden_to + 1} ")


def test_a_thousand_workers_are_one_group(spawn):
    pid = waiting(spawn, scenes(), "workers", 1000).pid
    main, workers = backtrace("--no-source", "--group", pid)["threads"]
    assert main["tids"] == [pid] and len(set(workers["tids"])) == 1000
    first, second = text("--no-source", "--group", pid).split("\n\n")
    spans = re.fullmatch(r'1000 threads: ([-\d, ]+) "worker"', second.splitlines()[0])[1].split(", ")
    listed = [tid for span in spans for tid in range(int(span.split("-")[0]), int(span.split("-")[-1]) + 1)]
    assert listed == workers["tids"] and first.startswith(f"Thread {pid} ")


def test_source_lines_registers_and_explanations():
    output = text("--source", "--registers", "--explain", "--", scenes(), "fault")
    assert re.search(rf" {line_of('fault')[1]} \| .*/\* line of fault \*/\n +cfi: cfa=rsp.*\n +rax +0x", output)
    assert "/* line of perform_outer */" in output


def test_colour_only_on_a_terminal(spawn):
    command = [UNSPOOL, "bt", "--no-source", waiting(spawn, scenes(), "read").pid]
    plain, coloured = run(*command).stdout, on_terminal(spawn, *command)
    assert "\x1b" not in plain + on_terminal(spawn, *command, NO_COLOR="1") + on_terminal(spawn, *command, "--json")
    assert "\x1b[" in coloured and re.sub(r"\x1b\[[\d;]*m|\r", "", coloured) == plain


def test_names_and_paths_stay_text(spawn, tmp_path):
    program = tmp_path / os.fsdecode(b"a\x1b]0;b\x07\xfe\"")
    run("objcopy", b"--redefine-sym=perform=\x1b[31m\xc2\x9b\r\xff".decode(errors="surrogateescape"), "--strip-debug",
        scenes(), shutil.copy(scenes(), program))
    pid = waiting(spawn, program, "name").pid
    output = text(pid)
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffd]", output)
    assert '"\\x1b[2J"\\\\xff\\x0aé"' in output and "\\x1b[31m\\xc2\\x9b\\x0d\\xff+0x" in output
    thread, = backtrace(pid)["threads"]
    assert thread["name"] == '\x1b[2J"\\\ufffd\né' and thread["frames"][1]["module"].endswith('a\x1b]0;b\x07\ufffd"')
    assert "\x1b" not in run(UNSPOOL, "bt", "--core", program, check=False).stderr


def test_lines_fit_a_terminal_and_a_pipe_gets_whole_names(spawn):
    command = "--", compile_program("programs/templates.cc", flags=("-g",), cc="g++")
    piped = text(*command).splitlines()
    assert max(map(len, piped)) > 400

    def shown(columns, *options):
        output = on_terminal(spawn, UNSPOOL, "bt", *options, *command, columns=columns)
        return re.sub(r"\033\[[\d;]*m", "", output).splitlines()

    for columns, sample in (80, r"#\d+ .*std::sort\b"), (160, r"0x\w+  void std::sort<\.\.\.>\(.*\)\+0x"):
        lines = shown(columns)
        assert len(lines) == len(piped) and max(map(len, lines)) <= columns
        assert re.search(sample + r".* stl_algo.h:\d+ +templates +cfi$", "\n".join(lines), re.M)
    assert list(map(len, shown(80, "--wide")))[1:] == list(map(len, piped))[1:]


def test_slow_work_shows_progress_on_a_terminal(spawn, tmp_path):
    os.mkfifo(tmp_path / "core")
    ours, theirs = pty.openpty()
    spawn(UNSPOOL, "bt", "--core", tmp_path / "core", stderr=theirs, stdin=subprocess.DEVNULL,
          env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        output = b""
        with open(tmp_path / "core", "wb"):
            while not re.search(rb"reading the core \(\d+ s\)", output):
                output += terminal.read(4096)
        while not output.endswith(b"\n"):
            output += terminal.read(4096)
    assert re.search(rb"s\)\r\033\[Kunspool: .* it is empty", output)
