"""Arguments, local variables and expressions, in each kind of target, and against gdb in a real program."""
import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.scenes import assert_refused, build_id, crash, dump_core, forbid_cores, waiting
from support.tools import SERVER, UNSPOOL, backtrace, compile_program, require, run
from values.compare import compare_stops

ORDER = ('{name = PTR "first", corners = {{x = -1, y = 0}, {x = 7, y = 8}}, urgent = 1, level = -3, '
         '{whole = 1069547520, real = 1.5}, code = "ab\\"c", \'\\000\' <repeats 19 times>, next = PTR <last_order>}')
EXPECTED = {
    "forget": {"token": "42"},
    "doubled": {"half": "3", "whole": "6", "result": None},
    "divide": {"split": "{x = 4, y = 6}"},
    "spread": {"sized": "{0, 0, 0}"},
    "serve": {"order": "PTR", "text": 'PTR "café \\033[2J\\n\\377"', "colour": "BLUE", "is_late": "true", "count": "3",
              "visits": "3", "constant": "-17", "rights": "(READABLE | RUNNABLE)",
              "large": "-15000000000", "letter": "99 'c'", "half": "1.5", "zeros": "{9, 0 <repeats 39 times>}",
              "wide": 'PTR L"wide"', "result": None},
    "main": {"order": ORDER},
}

LOST = ["token", "sized", "text", "colour", "is_late", "count"]  # to some compilers, which leave them in no saved place


def program(*flags, cc="gcc"):
    return compile_program("programs/values.c", cc=cc, flags=["-O2", *(flags or ["-g"])])


def plain(text):
    return text and re.sub(r"0x[0-9a-f]{5,}", "PTR", text)


def values(trace):
    return {frame["function"]: {variable["name"]: plain(variable["value"])
                                for variable in frame.get("args", []) + frame.get("locals", [])}
            for frame in trace["threads"][0]["frames"]}


def assert_expected(trace, unknown=()):
    """What is named in `unknown` may be missing, but never wrong."""
    found = values(trace)
    for function, variables in EXPECTED.items():
        assert {name: found[function][name] or (value if name in unknown else None)
                for name, value in variables.items()} == variables
    assert trace["warnings"] == []


@pytest.mark.parametrize("flags", ["-gdwarf-5", "-gdwarf-4", "-gdwarf-4 -fdebug-types-section", "-g -flto"])
def test_a_live_process(spawn, flags):
    assert_expected(backtrace("--args", "--locals", waiting(spawn, program(*flags.split())).pid))


@pytest.mark.parametrize("cc, version", [("gcc", 4), ("gcc", 5), ("clang", 4), ("clang", 5)])
def test_a_core_with_split_dwarf(spawn, tmp_path, cc, version):
    source = Path(__file__).parents[1] / "programs/values.c"
    run(require(cc), "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", source, "-o", "values", cwd=tmp_path)
    core = dump_core(waiting(spawn, tmp_path / "values", cwd=tmp_path), tmp_path, signal.SIGABRT)
    assert_expected(backtrace("--args", "--locals", "--core", core), LOST if cc == "clang" else [])


@pytest.mark.cross
@pytest.mark.parametrize("triple, emulator", [("powerpc64-linux-gnu", "qemu-ppc64"), ("mips-linux-gnu", "qemu-mips"),
                                              ("arm-linux-gnueabihf", "qemu-arm"),
                                              ("aarch64-linux-gnu", "qemu-aarch64")])
def test_other_cpus(spawn, tmp_path, triple, emulator):
    built = program("-g", "-static", cc=f"{triple}-gcc")
    script = 'echo 0 >/proc/self/coredump_filter; exec "$@"'  # which keeps QEMU's own core small
    process = waiting(spawn, "sh", "-c", script, "sh", require(emulator), built, cwd=tmp_path)
    process.send_signal(signal.SIGABRT)
    process.wait()
    core, = tmp_path.glob("qemu_*.core")
    assert_expected(backtrace("--args", "--locals", "--exe", built, "--core", core), LOST)


def test_through_a_remote_stub(spawn):
    pid = waiting(spawn, program()).pid
    assert_expected(backtrace("--args", "--locals", "--detach", "--remote", f"| {SERVER} --attach - {pid}"))


def test_the_servers_own_backtrace(spawn):
    pid = waiting(spawn, program()).pid
    text = run(require("gdb"), "-nx", "-batch", "-ex", "set sysroot /", "-ex",
               f"target remote | {SERVER} --attach - {pid}", "-ex", "monitor bt all --args --locals", "-ex",
               "monitor bt --args", "-ex", "monitor bt", "-ex", "detach").stderr
    both, arguments, neither = text.split("  end: ")[:3]
    assert re.search(r" divide.*\n +in doubled \(inlined\) at values.c:\d+\n +arg +half = 3\n +local whole = 6\n", both)
    assert f"local order = {ORDER}\n" in plain(both) and "\033" not in both
    assert " half = 3\n" in arguments and "whole = 6" not in arguments and " = " not in neither


def test_values_are_of_one_instant_though_the_process_runs_on(spawn):
    process = spawn(compile_program("programs/changing_values.c"))
    assert process.stdout.readline() == "ready\n"
    while "spin" not in (found := values(backtrace("--args", "--locals", process.pid))):
        continue
    number = found["dwell"]["number"]
    assert found["dwell"] == {"number": number, "text": f'PTR "{number}"', "latest": number}


@pytest.mark.plain_build
def test_no_dwarf_is_read_while_the_process_is_stopped(spawn, tmp_path):
    """The reader of DWARF sets itself a timer for each frame."""
    pid = waiting(spawn, program()).pid
    run(require("strace"), "-fo", tmp_path / "calls", "-e", "ptrace,setitimer", UNSPOOL, "bt", "--args", "--locals",
        pid)
    calls = " ".join(re.findall("PTRACE_SEIZE|PTRACE_DETACH|ITIMER_PROF", (tmp_path / "calls").read_text()))
    assert "PTRACE_DETACH ITIMER_PROF" in calls and "PTRACE_SEIZE ITIMER_PROF" not in calls


def test_several_processes_keep_their_own_values(spawn):
    pids = [waiting(spawn, program()).pid for _ in range(2)]
    output = run(UNSPOOL, "bt", "--json", "--group", "--args", "--locals", *pids).stdout
    assert len(output.splitlines()) == 2
    for line in output.splitlines():
        assert_expected(json.loads(line))


def test_floats_in_the_innermost_frames_registers(spawn, tmp_path):
    result = run(UNSPOOL, "bt", "--json", "--args", "--", program(), "die", check=False, preexec_fn=forbid_cores)
    for trace in json.loads(result.stdout), backtrace("--args", "--core", crash(spawn, tmp_path, program(), "die")):
        assert values(trace)["weigh"] == {"grams": "5", "share": "0.25"}
        assert "locals" not in trace["threads"][0]["frames"][0]


def test_floats_of_a_running_thread(spawn):
    process = spawn(program(), "spin", "spin")
    assert process.stdout.readline() == "ready\n"
    while "spin" not in (found := values(backtrace("--args", process.pid))):
        continue
    assert found["spin"] == {"speed": "4.5"}


def test_they_are_shown_only_when_asked_for_and_symbolize_keeps_them(spawn):
    pid = waiting(spawn, program()).pid
    assert "caf" not in run(UNSPOOL, "bt", pid).stdout + run(UNSPOOL, "bt", "--json", pid).stdout
    text = run(UNSPOOL, "bt", "--args", "--locals", pid).stdout
    assert re.search(r"\(inlined\) +doubled .*\n +arg +half = 3\n +local whole = 6\n +local result = <optimized out>\n",
                     text) and "\033" not in text, text
    saved = run(UNSPOOL, "bt", "--json", "--args", "--locals", pid).stdout
    assert_expected(json.loads(run(UNSPOOL, "symbolize", "--json", input=saved).stdout))
    assert_refused("bt", "--args", "--no-source", pid, saying="--no-source", status=2)


def shell(pid, function, *commands):
    """The lines that some commands print in a function's frame, and their errors."""
    frames = [frame["function"] for frame in backtrace(pid)["threads"][0]["frames"] if not frame["inlined"]]
    number = next(index for index, name in enumerate(frames) if function in name)
    result = run(UNSPOOL, "shell", pid, input="\n".join([f"frame {number}", *commands]), check=False)
    lines = result.stdout.splitlines()
    last = max(index for index, line in enumerate(lines) if line.startswith(f"  #{number} "))
    return [plain(line.strip()) for line in lines[last + 1:]], result.stderr.splitlines()


def test_the_shell_lists_variables_and_evaluates_expressions(spawn):
    pid = waiting(spawn, program()).pid
    assert shell(pid, "divide", "info args")[0] == ["doubled (inlined):", "half = 3", "divide:", "count = 3"]
    assert shell(pid, "divide", "print split.y")[0] == ["split.y = 6"]
    assert "large = -15000000000" in shell(pid, "serve", "info locals")[0]
    expected = {"*order": ORDER, "order->next->corners[1].y * 2 + -1": "7", "order->real": "1.5", "order->level": "-3",
                "table": "{{1, 2, 3}, {4, 5, 6}}", "table[1]": "{4, 5, 6}", "*(table[1] + 2)": "6",
                "&last_order.code": "PTR <last_order+32>", "&table[1][1] - &table[0][0]": "4", "text[1]": "97 'a'"}
    assert shell(pid, "serve", *(f"print {text}" for text in expected)) == \
        ([f"{text} = {value}" for text, value in expected.items()], [])
    errors = {"nothing": "no variable named 'nothing'", "order->size": "no member named 'size'", "&count": "no address",
              "*order->next->next": "cannot read memory at 0x0", "count / 0": "divides by zero", "(1": "expected ')'",
              "*count": "not a pointer", "own": "thread-local", "(" * 99: "more than 64 deep"}
    lines, said = shell(pid, "serve", *(f"print {text}" for text in errors))
    assert lines == [] and len(said) == len(errors)
    assert all(part in line for part, line in zip(errors.values(), said)), said


def test_the_shells_memory_takes_symbols_offsets_and_expressions(spawn):
    pid = waiting(spawn, program()).pid
    lines, errors = shell(pid, "serve", "memory table+12 4", "memory order->name 5", "memory sp 16", "memory sp+8 8",
                          "memory rest-0x0 1", "memory missing")
    assert lines[0].startswith("PTR  04 00 00 00") and lines[1].endswith("first")
    assert lines[2].split()[9:17] == lines[3].split()[1:9] and len(lines) == 5
    assert len(errors) == 1 and "missing" in errors[0]


def test_cxx(spawn):
    pid = waiting(spawn, compile_program("programs/values.cc", cc="g++", flags=["-O1", "-g", "-fno-ipa-sra"])).pid
    assert shell(pid, "ring", "info args", "print *this", "print total + id + price", "print shop::opened") == \
        (["shop::Till::ring(long const&, shop::Base&):",
          "this = PTR", "price = @PTR: 31", "other = @PTR: {id = 4}", "*this = {<shop::Base> = {id = 4}, total = 120}",
          "total + id + price = 155", "shop::opened = 9"], [])


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_a_class_that_another_unit_describes(spawn, tmp_path, cc):
    command = require(cc), "-g", "-w", Path(__file__).parents[1] / "programs/values_apart.cc"
    run(*command, "-DAPART", "-c", "-o", "apart.o", cwd=tmp_path)
    run(*command, "apart.o", "-o", "both", cwd=tmp_path)
    crate = values(backtrace("--args", waiting(spawn, tmp_path / "both").pid))["shop::hold(shop::Crate&)"]["crate"]
    assert re.fullmatch(r"@PTR: {<shop::Box<shop::Box<long long, 1(ul)?> const\*, 2(ul)?>> = {boxed = 3}, keyed = "
                        r"{<shop::Root> = {root = 1}, _vptr.Keyed = PTR <.*>, own = 2}, method = NULL}", crate), crate


def require_debug_file(program):
    require(f"/usr/lib/debug/.build-id/{build_id(program)[:2]}/{build_id(program)[2:]}.debug")


WORK = """import json, math, re
for i in range(1000):
    json.loads(json.dumps({"a": [i * 1.5, "x" * i]})), re.compile(f"a(b|c)+{i}").match("abcb")
    float(f"{math.sqrt(i):.3f}") ** 1.5, sorted(map(str, range(30)), key=len), compile(f"x = {i} + y", "f", "exec")
"""


@pytest.mark.plain_build
@pytest.mark.parametrize("stops", [4, pytest.param(200, marks=[pytest.mark.full, pytest.mark.timeout(3600)])])
def test_python_agrees_with_gdb(tmp_path, stops):
    """Debian builds it with -O2, link-time optimisation and a profile, and its DWARF has been through dwz."""
    python = os.path.realpath("/usr/bin/python3")
    require_debug_file(python)
    tally = compare_stops(tmp_path, python, "-c", WORK, stops=stops, start="start", skips=100, steps=300,
                          functions=["PyUnicode_New", "_PyObject_GC_New", "PyFloat_FromDouble", "PyList_New", "malloc"])
    check(tally, stops)


@pytest.mark.full
@pytest.mark.timeout(3600)
def test_a_linker_in_cxx_agrees_with_gdb(tmp_path):
    """gold, as Debian builds it with gcc and dwz, links a static program."""
    gold = os.path.realpath(require("ld.gold"))
    require_debug_file(gold)
    run("gcc", "-c", "-xc", "-", "-o", tmp_path / "main.o", input='int puts(const char *); int main() { puts("x"); }')
    first, start, *libraries, end = (run("gcc", f"-print-file-name={name}").stdout.strip()
                                     for name in "crt1.o crti.o libc.a libgcc.a libgcc_eh.a crtn.o".split())
    command = (gold, "-static", "-o", tmp_path / "linked", first, start, tmp_path / "main.o", "--start-group",
               *libraries, "--end-group", end)
    check(compare_stops(tmp_path, *command, stops=23, start="start", skips=150, steps=300,
                        functions=["malloc", "free", "memcpy", "strlen"]), 23)


@pytest.mark.full
@pytest.mark.timeout(3600)
def test_clangs_cxx_agrees_with_gdb(tmp_path):
    """gdb shows a class that is local to an inlined function as having no members."""
    source = Path(require("/usr/src/googletest/googletest/src/gtest-all.cc")).parents[1]
    run(require("clang++"), "-O2", "-g", f"-I{source}", source / "src/gtest-all.cc", source / "src/gtest_main.cc",
        *(source / f"samples/sample{number}_unittest.cc" for number in (3, 6, 8)), "-o", tmp_path / "samples",
        timeout=1800)
    tally = compare_stops(tmp_path, tmp_path / "samples", stops=12, start="start", skips=40, steps=300, by_clang=True,
                          functions=["malloc", "free", "strlen"])
    assert tally.share >= 0.99, tally.missing
    tally.different = [text for text in tally.different if " = {<No data fields>}, not " not in text]
    check(tally, 12)


def check(tally, stops):
    print(f"{tally.same} values are the same at {tally.stops} stops, and {len(tally.missing)} are missing")
    assert (tally.stops, tally.different) == (stops, [])
    assert tally.same > 20 * stops and tally.share >= 0.99, tally.missing
