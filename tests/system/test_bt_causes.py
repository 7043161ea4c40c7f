"""Why a program died, the functions that it left by a jump, and the frames beyond damage to its stack."""
import json
import re
import resource
import shutil
import signal

import pytest

from support.deaths import CAUSES, deaths
from support.ladder import copy_without_tables
from support.scenes import allow_cores, crash, dump_core, require_core_files
from support.stubs import Stub, emulated, piped_stub, run_to_fault
from support.tools import ROOT, SERVER, UNSPOOL, backtrace, compile_program, functions, require, run
from truth.corpus import PORTS


def small_stack():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 19, 1 << 19))


def died(folder, *command):
    return backtrace("--no-source", "--", *command, check=False, cwd=folder, preexec_fn=small_stack)["threads"][0]


def assert_cause(thread, death):
    kind, text = CAUSES[death]
    assert thread["cause"]["kind"] == kind and re.fullmatch(text, thread["cause"]["text"]), thread["cause"]


@pytest.mark.parametrize("death", CAUSES)
def test_the_cause_of_each_death(death, tmp_path):
    assert_cause(died(tmp_path, deaths(), death), death)


@pytest.mark.parametrize("death", ["assertion", "member", "read-only"])
def test_a_core_gives_the_same_cause_above_its_frames(death, spawn, tmp_path):
    core = crash(spawn, tmp_path, deaths(), death)
    lines = run(UNSPOOL, "bt", "--no-source", "--core", core).stdout.splitlines()
    assert re.fullmatch("  " + CAUSES[death][1], lines[1])


@pytest.mark.parametrize("death, handler, first, last", [
    ("wild-string", "raise", "SIGSEGV", "SIGSEGV"), ("read-only", "raise on return", "SIGSEGV", "SIGSEGV"),
    ("truncated", "raise", "SIGBUS", "SIGBUS"), ("truncated", "abort", "SIGBUS", "SIGABRT"),
    ("division", "abort", "SIGFPE", "SIGABRT"), ("data", "raise", "SIGSEGV", "SIGSEGV"),
    ("unmapped", "fault", "SIGSEGV", "SIGSEGV"), ("thread-null", "kill", "SIGSEGV", "SIGSEGV")])
def test_a_core_shows_the_fault_that_a_handler_has_hidden(death, handler, first, last, spawn, tmp_path):
    thread = backtrace("--no-source", "--core", crash(spawn, tmp_path, deaths(), death, handler))["threads"][0]
    assert_cause(thread, death)
    assert (thread["signal"], thread["note"]) == (first, f"a handler caught this signal, and then came {last}")
    assert death != "unmapped" or thread["fault_address"] == "0x123450"


@pytest.mark.parametrize("flags", ["-O2", "-Os -static -s"])
def test_an_assertion_of_musl(flags, tmp_path):
    program = compile_program("programs/asserts.c", cc="musl-gcc", flags=flags.split())
    cause = died(tmp_path, program)["cause"]
    assert cause["kind"] == "assertion" and cause["text"].endswith("asserts.c:24: main: Assertion `argc == 17' failed.")
    assert died(tmp_path, program, "abort")["cause"]["text"] == "the program aborted itself"


@pytest.mark.cross
@pytest.mark.parametrize("cpu", ["aarch64", "arm", "mips", "ppc64le"])
def test_an_assertion_and_a_hidden_fault_in_cores_of_other_cpus(cpu, tmp_path):
    require_core_files()
    triple, emulator = PORTS[cpu]
    program = compile_program("programs/asserts.c", cc=f"{triple}-gcc",
                              flags=("-O2", "-static", "-s", "-DAS_MUSL", "-Wl,-z,muldefs"))
    for arguments, text in ([], "main: Assertion `argc == 17' failed."), (["fault"], "which is read-only"):
        run("sh", "-c", 'echo 0 >/proc/self/coredump_filter; exec "$@"', "sh", require(emulator), program, *arguments,
            cwd=tmp_path, preexec_fn=allow_cores, check=False)
        core, = tmp_path.glob("qemu_*.core")
        assert text in backtrace("--no-source", "--core", core, "--exe", program)["threads"][0]["cause"]["text"]
        core.unlink()


def test_a_stripped_static_program_needs_no_names(tmp_path):
    program = copy_without_tables(deaths("-static"), tmp_path / "deaths", strip=True)
    assert_cause(died(tmp_path, program, "assertion"), "assertion")
    run("strip", "-o", program, deaths("-static"))
    assert died(tmp_path, program, "literal")["cause"]["text"].endswith("exception of type Literal: a literal")


def test_the_sender_of_a_signal(spawn, tmp_path):
    process = spawn(deaths(), "wait", cwd=tmp_path, preexec_fn=allow_cores)
    assert process.stdout.readline() == "ready\n"
    sender = spawn("sh", "-c", f"kill -{int(signal.SIGQUIT)} {process.pid}")
    thread = backtrace("--no-source", "--core", dump_core(process, tmp_path))["threads"][0]
    assert thread["cause"]["kind"] == "sent" and f"SIGQUIT was sent by process {sender.pid}," in thread["cause"]["text"]


def test_a_panic_of_rust(tmp_path):
    run(require("rustc"), "-O", "-C", "panic=abort", "-C", "link-arg=-s", ROOT / "tests/programs/panics.rs", "-o",
        tmp_path / "panics")
    assert died(tmp_path, "./panics")["cause"] == {"kind": "panic", "text": "panicked: a constant"}
    assert died(tmp_path, "./panics", "x")["cause"]["text"] == "panicked: order 2 is late"


@pytest.mark.cross
@pytest.mark.parametrize("cpu", ["aarch64", "arm", "riscv64", "ppc64le", "mips", "hppa"])
def test_a_fault_and_its_tail_calls_on_each_cpu(cpu):
    triple, emulator = PORTS[cpu]
    program = compile_program("programs/tail_calls.c", cc=f"{triple}-gcc", flags=("-O2", "-static"))
    with emulated(require(emulator), program) as client, Stub({r"\?": run_to_fault(client)}, client) as stub:
        thread, = backtrace("--remote", stub.address, "--no-source", "--exe", program)["threads"]
    assert thread["cause"]["text"] == "null pointer: read from 0x0"
    has_jumps = functions(thread)[1] == "main"
    assert [call["function"] for call in thread["frames"][0].get("tail_calls", [])] == ["first"] * has_jumps


def test_tail_calls_from_call_sites_and_from_the_code_alone(tmp_path):
    program = compile_program("programs/tail_calls.c")
    saved = run(UNSPOOL, "bt", "--json", "--", program, check=False).stdout
    calls = json.loads(saved)["threads"][0]["frames"][0]["tail_calls"]
    assert [(call["function"], call["line"]) for call in calls] == [("second", 13), ("first", 18)]
    text = run(UNSPOOL, "symbolize", "-", input=saved).stdout
    assert re.search(r" last.*\n +\(tail call\) +second +tail_calls.c:13\n +\(tail call\) +first .*\n +#1 ", text)

    assert died(tmp_path, program)["frames"][0]["tail_calls"] == [{"function": "first", "file": None, "line": None}]
    start = re.search(r"0*(\w+) T first", run("nm", program).stdout)[1]
    run("strip", shutil.copy(program, tmp_path / "stripped"))
    frames = died(tmp_path, "./stripped")["frames"]
    assert [call["function"] for frame in frames for call in frame.get("tail_calls", [])] == [f"sub_{start}"]


def intact_ones(names):
    return [int(number) for number in re.findall(r"intact<(\d)>", " ".join(map(str, names)))]


def test_frames_beyond_damage_stand_apart_from_the_certain_ones(tmp_path):
    thread = died(tmp_path, deaths(), "smash")
    assert (functions(thread)[-1], thread["end"]) == ("shop::smash()", "no-method")
    damage, recovered = thread["damage"], [frame["function"] for frame in thread["recovered"]]
    assert damage["value"] == "0x4141414141414141" and 0 < int(damage["end"], 16) - int(damage["start"], 16) < 400
    assert intact_ones(recovered)[-4:] == [3, 4, 5, 6] and recovered[-1] == "_start"

    saved = run(UNSPOOL, "bt", "--json", "--args", "--registers", "--", deaths(), "smash", check=False).stdout
    certain, beyond = run(UNSPOOL, "symbolize", "-", input=saved).stdout.split("  damage: a return address is 0x4141")
    assert intact_ones([certain]) == [] and intact_ones([beyond]) == intact_ones(recovered)


def test_the_server_says_the_same(tmp_path):
    stub = f"| {SERVER} - {deaths()} smash"
    text = run(require("gdb"), "-nx", "-batch", "-ex", "set sysroot /", "-ex", f"target remote {stub}", "-ex",
               "continue", "-ex", "monitor bt", deaths(), cwd=tmp_path).stderr
    assert re.search(r'\(SIGABRT\)\n  \*\*\* stack smashing detected', text), text
    assert intact_ones([text.split("  damage: ")[1]])[-4:] == [3, 4, 5, 6]


def test_the_server_shows_the_first_fault(tmp_path):
    stub = f"| {SERVER} - {deaths()} unmapped abort"
    text = run(require("gdb"), "-nx", "-batch", "-ex", "set sysroot /", "-ex", f"target remote {stub}", "-ex",
               "continue", "-ex", "continue", "-ex", "monitor bt", cwd=tmp_path).stderr
    assert "(SIGSEGV at 0x123450)\n  write to 0x123450, where nothing is mapped\n  a handler caught" in text, text


def test_the_backtrace_packet_carries_both():
    with piped_stub(SERVER, "-", deaths(), "smash") as client, Stub({r"\?": client.ask("c")}, client) as stub:
        thread, = backtrace("--remote", stub.address, "--no-source")["threads"]
    assert "stack smashing" in thread["cause"]["text"] and thread["damage"]["value"] == "0x4141414141414141"
    assert intact_ones([frame["function"] for frame in thread["recovered"]])[-4:] == [3, 4, 5, 6]
