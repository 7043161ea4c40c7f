"""The static server on booted kernels, with the debuggers on the host. BOARDS names the machines, or is "all"."""
import json
import os
import re
import select
import shutil

import pytest

from boards.board import GUEST_PORT, Board
from boards.machines import MACHINES, N32, cross_build
from ports import crashes
from support import watching
from support.debugging import Client, gdb, lldb, symbol_address
from support.driving import NEVER
from support.tools import ROOT, UNSPOOL, backtrace, compile_program, functions, run
from truth.corpus import PROGRAMS
from truth.elf import Elf

CHOSEN = os.environ.get("BOARDS", "aarch64 aarch64-sve aarch64-arm armhf").replace(",", " ").split()
LISTEN = f"10.0.2.15:{GUEST_PORT}"
HOST = "10.0.2.2"  # as QEMU shows it to the board
SOURCE = (ROOT / "tests" / "boards" / "programs" / "subject.c").read_text()
FIRST_LINE = f"subject.c:{SOURCE[:SOURCE.index('int sum = add')].count(chr(10)) + 1}"
WATCHED_ON = ("aarch64", "armhf", "riscv64", "mipsel", "ppc64le")
TWO_INSTRUCTION_SETS = ("armhf", "aarch64-arm", "mipsel-mips16")
OWN_CORES = ("mips", "ppc")  # QEMU lays out the cores of these otherwise than Linux does
LACK_TABLES = ("mips", "ppc")  # as the programs of routers do
OTHER_ABIS = {"ppc": "ppc-soft-float", "ppc64": "ppc64-elfv2"}  # for which Debian has no C library
THROUGH_HANDLER = ["in_handler", "handler", "interrupted", "tour", "main"]

# The first test on a board may have to build its kernel.
pytestmark = [pytest.mark.boards, pytest.mark.timeout(3600)]


def without_tables(program, copy):
    elf = Elf(shutil.copy(program, copy))
    elf.remove_tables()
    elf.strip()
    copy.write_bytes(elf.data)
    return copy


@pytest.fixture(scope="module", params=list(MACHINES) if CHOSEN == ["all"] else CHOSEN)
def board(request, tmp_path_factory):
    machine = MACHINES[request.param]
    triple = machine.programs or machine.triple
    build = cross_build(machine.triple, "all", "build/tests/decoders/lockstep", "build/tests/boards/stopper",
                        flags=machine.server_flags)
    options = dict(cc=f"{triple}-gcc")
    flags = ("-O1", "-g", "-D_GNU_SOURCE", *machine.abi, *machine.flags)
    files = {
        "init": compile_program("boards/programs/init.c", flags=("-O1", "-static"), cc=f"{machine.triple}-gcc"),
        "server": build / "bin" / "unspool-server",
        "lockstep": build / "tests" / "decoders" / "lockstep",
        "stopper": build / "tests" / "boards" / "stopper",
        "blocking": compile_program("programs/blocking.c", **options,
                                    flags=("-O1", "-D_GNU_SOURCE", "-pthread", "-static", *machine.abi)),
        "subject": compile_program("boards/programs/subject.c", flags=(*flags, "-static"), **options),
        "dynamic": compile_program("boards/programs/subject.c", flags=flags, name="dynamic", **options),
    }
    if request.param in TWO_INSTRUCTION_SETS:
        files["mixed"] = compile_program("boards/programs/mixed.c", flags=("-O2", "-static"), **options)
    if request.param.startswith(OWN_CORES):
        files["crash"] = compile_program("ports/crash.c", flags=flags, **options)
    if request.param.startswith(LACK_TABLES):
        files["bare"] = without_tables(files["subject"], tmp_path_factory.mktemp("bare") / "bare")
    if request.param in OTHER_ABIS:
        program, = (program for program in PROGRAMS if program.name == OTHER_ABIS[request.param])
        files["other"] = crashes.build(program, "ports/crash.c", flags="-g")
    if request.param in WATCHED_ON:
        files["watched"] = compile_program("programs/watched.c", flags=(*watching.FLAGS, "-static"), **options)
        files["traced"] = compile_program("programs/traced.c", flags=("-O0", "-g", "-pthread", "-static"), **options)
    # The loader and C library serve only the dynamic subject.
    loader = re.search(r"interpreter: /(.*)\]", run("readelf", "-l", files["dynamic"]).stdout)[1]
    library = "lib32/libc.so.6" if machine.abi == N32 else "lib/libc.so.6"
    files.update({name: f"/usr/{triple}/{name}" for name in (loader, library)})
    booted = Board(machine, files, tmp_path_factory.mktemp("board"))
    booted.name, booted.files = request.param, files
    yield booted
    booted.close()


def only_on(condition):
    """Keeps a test to the boards that it applies to."""
    chosen = [name for name in (MACHINES if CHOSEN == ["all"] else CHOSEN) if condition(name)]
    return pytest.mark.parametrize("board", chosen, indirect=True)


def serve(board, *arguments):
    server = board.start("/server", "--once", f"--allow={HOST}", *arguments)
    board.expect("Listening on|Remote debugging using")
    return server


def debug(board, *commands, program="subject", mode="tour", attach=None, over_serial=False):
    """A whole run of gdb, after which the server must have ended cleanly."""
    place = board.machine.serial[1] if over_serial else LISTEN
    server = serve(board, *(("--attach", place, attach) if attach else (place, f"/{program}", mode)))
    # gdb 13 takes Debian's o32 floating-point ABI for soft float.
    settings = ["set remotetimeout 120", *["set mipsfpu double"] * board.name.startswith("mips")]
    output = gdb(*settings, f"target remote {board.line if over_serial else board.address}", *commands,
                 program=board.files[program], sysroot=board.folder / "root", gdb="gdb-multiarch")
    status, console = board.wait(server)
    assert status == 0, console + output
    return output


def assert_in_order(output, *patterns):
    position = 0
    for pattern in patterns:
        match = re.compile(pattern, re.MULTILINE).search(output, position)
        assert match, f"no {pattern!r} after offset {position} of:\n{output}"
        position = match.end()


def names_of(board, trace, program="subject"):
    """The subject's functions in `monitor bt`, by address: a server with no libelf prints no names."""
    addresses = [int(address, 16) - (number != "0") for number, address in re.findall(r"#(\d+) +(0x\w+)", trace)]
    triple = board.machine.programs or board.machine.triple
    return run(f"{triple}-addr2line", "-f", "-e", board.files[program], *map(hex, addresses)).stdout.splitlines()[::2]


@only_on(lambda name: "-" not in name or MACHINES[name].server_flags)
def test_software_step_and_emulation_match_the_cpu(board):
    status, console = board.wait(board.start("/lockstep"))
    assert status == 0 and "2 signal returns" in console, console


@pytest.mark.parametrize("program", ["subject", "dynamic"])
def test_break_step_call_and_follow_threads(board, program):
    output = debug(board, f"break {FIRST_LINE}", "continue", "next", "print sum", "step", "finish", "stepi",
                   "print add(40, 2)", "print scale(0.25, 10)", "handle SIGUSR1 nostop noprint",
                   "break in_thread if index == 2", "continue", "info threads", "print own", "delete", "continue",
                   program=program)
    assert_in_order(output, r"Breakpoint 1, tour", r"= 5$", r"scale \(value=.*1\.5", r"Value returned is .* = 7\.5$",
                    r"= 42$", r"= 2\.5$", r"hit Breakpoint 2, in_thread \(index=.*2\)", r"^ +1 +Thread", r"= 102$",
                    "exited normally")
    assert len(re.findall(r"^[ *] +\d +Thread", output, re.MULTILINE)) == 5


def test_monitor_bt_through_a_signal_handler(board):
    output = debug(board, "handle SIGUSR1 nostop noprint", "break in_handler", "continue", "echo TRACE\\n",
                   "monitor bt", "echo TRACE\\n", "delete", "continue")
    trace = output.split("TRACE")[1]
    assert [name for name in names_of(board, trace) if name in THROUGH_HANDLER] == THROUGH_HANDLER, output
    assert "signal" in trace and "exited normally" in output, output


@only_on(lambda name: name.startswith(LACK_TABLES))
def test_gdb_unwinds_a_stripped_program_by_our_tables(board):
    output = debug(board, "continue", "echo TRACE\\n", "bt", "echo TRACE\\n", "kill", program="bare")
    # PowerPC's entry point leaves zero as a return address, which gdb shows whoever made the tables.
    names = names_of(board, re.sub(r"#.* 0x0+ in .*\n$", "", output.split("TRACE")[1]))
    assert [name for name in names if name in THROUGH_HANDLER] == THROUGH_HANDLER[2:] and len(names) < 12, output


@only_on(lambda name: MACHINES[name].watchpoints_fire)
def test_hardware_points(board):
    output = debug(board, "handle SIGUSR1 nostop noprint", "hbreak scale", "continue", "watch watched",
                   "watch packed.odd", "continue", "continue", "delete", "rwatch watched", "continue", "delete",
                   "continue")
    assert_in_order(output, "Hardware assisted breakpoint 1", "Breakpoint 1, scale", "Hardware watchpoint 3",
                    r"Old value = 0\nNew value = 5$", r"New value = 9 ", r"Value = 5\n.*handler", "exited normally")


def test_no_hit_is_missed_while_passing_a_breakpoint(board):
    """The server prints a line for each hit and passes the trap by itself, in four threads and under a timer."""
    before = len(board.transcript)
    output = debug(board, "set dprintf-style agent", 'dprintf counted,"one hit\\n"', "break finished", "continue",
                   "print hits", "delete", "continue", mode="count")
    assert_in_order(output, "Breakpoint 2, finished", "= 160$", "exited normally")
    assert board.transcript[before:].count("one hit") == 160


def test_the_server_steps_by_itself(board):
    """gdb does its own stepping on some CPUs, so ask for steps as lldb would."""
    server = serve(board, LISTEN, "/subject", "tour")
    entry = symbol_address(board.files["subject"], "main")
    with Client(int(board.address.split(":")[1])) as client:
        client.ask("qSupported:swbreak+")
        kind = 2 if entry & 1 or board.name in ("armhf", "aarch64-arm", "riscv64", "mipsel-mips16") else 4
        kind = 3 if board.name == "mipsel-micromips" else kind
        entry += 8 * (board.name == "ppc64le")
        if board.name == "ppc64":  # the symbol names a descriptor
            entry = int(client.ask(f"m{entry:x},8"), 16)
        assert client.ask(f"Z0,{entry & ~1:x},{kind}") == "OK"
        assert "swbreak" in client.ask("vCont;c")
        assert client.ask(f"z0,{entry & ~1:x},{kind}") == "OK"
        stops = [client.ask("vCont;s") for _ in range(60)]
        assert all(stop.startswith("T05") for stop in stops) and len(set(stops)) > 20, stops
        assert client.ask("QPassSignals:1e") == "OK"
        assert client.ask("vCont;c").startswith("W00")
    assert board.wait(server)[0] == 0


def stopped_pc(stop, number=15):
    """Of a little-endian program."""
    return int.from_bytes(bytes.fromhex(re.search(rf"(?:^T..|;)0?{number:x}:(\w+);", stop)[1]), "little")


def aligned_places(board, function):
    """The instructions of a function that could be of either set, but for those in delay slots."""
    triple = board.machine.programs or board.machine.triple
    code = run(f"{triple}-objdump", f"--disassemble={function}", "--no-show-raw-insn", board.files["mixed"]).stdout
    code = re.sub(r"<__jump_\w+>:\n.*?\n\n", "\n", code, flags=re.DOTALL)  # MIPS16's tables lie among the code
    lines = [(int(address, 16), name) for address, name in re.findall(r"^ *(\w+):\t(\S+)", code, re.MULTILINE)]
    delays = r"j(r|al.*)?" if function == "narrow_work" else "[jb].*"
    return [address for (address, name), (_, before) in zip(lines, [(0, "")] + lines)
            if address % 4 == 0 and name[0] != "." and not ("mips" in triple and re.fullmatch(delays, before))]


def places_reached(board, kinds):
    """Each breakpoint is removed when it is hit. Also gives those that were refused."""
    server = serve(board, LISTEN, "/mixed")
    reached = []
    with Client(int(board.address.split(":")[1])) as client:
        client.ask("qSupported:swbreak+")
        refused = {address for address, kind in kinds.items() if client.ask(f"Z0,{address:x},{kind}") != "OK"}
        while "swbreak" in (stop := client.ask("vCont;c")):
            reached.append(stopped_pc(stop, 37 if "mips" in board.name else 15) & ~1)
            assert client.ask(f"z0,{reached[-1]:x},{kinds[reached[-1]]}") == "OK"
        assert stop.startswith("W00")
    assert board.wait(server)[0] == 0
    return reached, refused


@only_on(lambda name: name in TWO_INSTRUCTION_SETS)
def test_the_trap_suits_the_code_whatever_the_client_guessed(board):
    wide, narrow = aligned_places(board, "wide_work"), aligned_places(board, "narrow_work")
    reached, refused = places_reached(board, {**dict.fromkeys(wide, 4), **dict.fromkeys(narrow, 2)})
    assert not refused and len(set(reached) & set(wide)) > 20 and len(set(reached) & set(narrow)) > 15
    despite_guesses, refused = places_reached(board, {**dict.fromkeys(wide, 2), **dict.fromkeys(narrow, 4)})
    assert despite_guesses == [address for address in reached if address not in refused] and len(refused) <= 2


@only_on(lambda name: name in TWO_INSTRUCTION_SETS)
def test_a_trap_for_either_set_hides_no_illegal_instruction(board):
    address = symbol_address(board.files["mixed"], "illegal")
    server = serve(board, LISTEN, "/mixed", "illegal")
    with Client(int(board.address.split(":")[1])) as client:
        client.ask("qSupported:swbreak+")
        assert client.ask(f"Z0,{address:x},2;{NEVER}") == "OK"
        assert client.ask("vCont;c").startswith("T04")
        client.ask("vKill;0")
    assert board.wait(server)[0] == 0


@only_on(lambda name: name == "armhf")
def test_a_software_step_with_a_signal_ends_in_its_handler(board):
    server = serve(board, LISTEN, "/subject", "tour")
    with Client(int(board.address.split(":")[1])) as client:
        client.ask("qSupported:swbreak+")
        assert client.ask("vCont;c").startswith("T1e")
        assert stopped_pc(client.ask("vCont;S1e")) == symbol_address(board.files["subject"], "handler") & ~1
        ignored = client.ask("vCont;S1c")
        assert ignored.startswith("T05") and stopped_pc(ignored) - symbol_address(board.files["subject"], "handler") < 8
        assert client.ask("vCont;c").startswith("W00")
    assert board.wait(server)[0] == 0


def test_blocked_calls_survive_attach_and_a_function_call(board):
    subject = board.start("/subject", "block")
    board.expect("subject: blocked")
    output = debug(board, "print add(1, 2)", "print release()", "detach", attach=subject)
    assert_in_order(output, "= 3$", "= 2$", "detached")
    assert board.wait(subject)[0] == 0


FORGETFUL_KERNELS = ("aarch64", "aarch64-arm", "armhf", "riscv64", "mipsel", "mips64el")


@only_on(FORGETFUL_KERNELS.__contains__)
@pytest.mark.parametrize("timeout", [pytest.param([], marks=pytest.mark.full), [3000]], ids=["transfers", "timeouts"])
def test_calls_that_are_cut_are_finished(board, timeout):
    status, console = board.wait(board.start("/stopper", "/blocking", *timeout))
    assert (status, re.findall(r"blocking: (.*)", console)) == (0, ["done"])


@only_on(FORGETFUL_KERNELS.__contains__)
def test_the_server_keeps_timeouts_and_their_results(board):
    """A wrong first argument would fail the call, and `connect` would have another errno."""
    server = serve(board, LISTEN, "/blocking", 2000)
    with Client(int(board.address.split(":")[1])) as client:
        client.ask("QStartNoAckMode")
        client.send("vCont;c")
        board.expect("ready")
        while not select.select([client.socket], [], [], 0.4)[0]:
            client.socket.sendall(b"\x03")
            if client.receive().startswith("W"):
                break
            client.send("vCont;c")
    status, console = board.wait(server)
    assert status == 0 and "done" in console and " gave " not in console, console


@pytest.mark.parametrize("with_sysroot", [True, False])
def test_remote_backtrace_has_names_and_lines(board, with_sysroot, tmp_path):
    subject = board.start("/dynamic", "block")
    board.expect("subject: blocked")
    server = serve(board, "--attach", LISTEN, subject)
    shutil.copytree(board.folder / "root", tmp_path / "root", ignore=shutil.ignore_patterns("*.ko", "server"))
    options = ("--sysroot", tmp_path / "root") if with_sysroot else ()
    trace = json.loads(run(UNSPOOL, "bt", "--json", "--remote", board.address, *options,
                           env={**os.environ, "HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}).stdout)
    main = trace["threads"][0]
    assert {"block", "main"} <= set(functions(main)) and "wait_for_event" in functions(trace["threads"][1]), trace
    assert any(frame["function"] == "block" and frame["line"] for frame in main["frames"]), trace
    assert board.wait(server)[0] == 0
    debug(board, "print release()", "detach", program="dynamic", attach=subject)
    assert board.wait(subject)[0] == 0


@only_on(lambda name: name.startswith(OWN_CORES))
def test_a_core_that_the_kernel_wrote(board, tmp_path):
    assert os.WCOREDUMP(board.wait(board.start("/crash"))[0])
    debug(board, f"remote get /core {tmp_path / 'core'}", "kill")
    run(f"{board.machine.programs or board.machine.triple}-strip", "--remove-section=.eh_frame*", board.files["crash"],
        "-o", tmp_path / "stripped")
    whole, bare = (backtrace("--core", tmp_path / "core", "--sysroot", board.folder / "root", "--exe", program)
                   for program in (board.files["crash"], tmp_path / "stripped"))
    assert functions(whole["threads"][0])[:4] == crashes.CALLS and not whole["warnings"], whole
    assert {(thread["signal"], thread["end"], *(frame["pc"] for frame in thread["frames"]))
            for thread in whole["threads"] + bare["threads"]} == {
        ("SIGSEGV", "outermost", *(frame["pc"] for frame in whole["threads"][0]["frames"]))}


@only_on(OTHER_ABIS.__contains__)
def test_a_program_of_the_other_abi(board):
    output = debug(board, "break middle", "continue", "print size", "next", "continue", "echo TRACE\\n", "monitor bt",
                   "echo TRACE\\n", "kill", program="other")
    assert_in_order(output, "Breakpoint 1, middle", "= 24$", "SIGSEGV")
    assert names_of(board, output.split("TRACE")[1], "other")[:4] == crashes.CALLS, output


@only_on(lambda name: MACHINES[name].abi == N32)
def test_n32_registers_keep_all_their_bits(board):
    output = debug(board, "break add", "continue", "set var $s7 = 0x123456789abcdef0", "stepi", "print/x $s7",
                   "print sizeof(void *)", "kill")
    assert_in_order(output, "= 0x123456789abcdef0$", "= 4$")


VECTOR_REGISTERS = {"aarch64": "$v9.d.u[1]", "aarch64-sve": "$z9.d.u[3]", "aarch64-arm": "$s19",
                    "armhf": "$s19", "ppc64le": "$vs9.v4_int32[0]", "ppc64": "$vs9.v4_int32[3]",
                    "ppc64-ppc": "$vr9.v4_int32[1]"}


@only_on(VECTOR_REGISTERS.__contains__)
def test_vector_registers(board):
    register = VECTOR_REGISTERS[board.name]
    output = debug(board, "break add", "continue", f"set var {register} = 1234567", "stepi", f"print {register}",
                   "print $vg", "print/x $pauth_cmask", "kill")
    assert_in_order(output, "= 1234567$", *(("= 4$", r"= 0x\w+000000000000$") if board.name == "aarch64-sve" else ()))


@only_on(lambda name: name in ("armhf", "mips64el"))
def test_over_a_serial_port(board):
    output = debug(board, "handle SIGUSR1 nostop noprint", "break add", "continue", "print other", "monitor bt",
                   "delete", "break finished", "continue", "print hits", "monitor exit", "disconnect", over_serial=True)
    assert_in_order(output, "Breakpoint 1, add", "= 3$", "#2", "Breakpoint 2, finished", "= 6$")


@only_on(lambda name: name.startswith("aarch64") or name == "armhf")
def test_lldb(board):
    server = serve(board, LISTEN, "/subject")
    output = lldb(f"target create {board.files['subject']}", f"gdb-remote {board.address}",
                  "process handle -s false -n false SIGUSR1", f"b {FIRST_LINE}",
                  "continue", "next", "frame variable sum",
                  "step", "finish", "thread step-inst", "expression add(40, 2)", "watchpoint set variable watched",
                  "continue", "watchpoint delete 1", "b in_thread", "continue", "bt", "breakpoint delete", "continue")
    assert_in_order(output, r"stop reason = breakpoint 1", r"sum = 5$", r"scale\(value=1\.5", r"= 42$",
                    r"new value: 5$", r"stop reason = breakpoint 2", r"frame #1.*worker", "exited with status = 0")
    assert board.wait(server)[0] == 0


@only_on(WATCHED_ON.__contains__)
@pytest.mark.parametrize("mode, kind, hits", [
    ("atomics", "watch", 2), ("tagged", "watch", 2),
    *(pytest.param(*case, marks=pytest.mark.full) for case in (
        ("plain", "rwatch", 1), ("calls", "awatch", 4),
        *((mode, "watch", count) for mode, count in watching.CHANGES.items() if mode not in ("atomics", "tagged")))),
])
def test_watchpoints_by_page_protection(board, mode, kind, hits):
    assert watching.hits_in(debug(board, *watching.count_hits(kind), program="watched", mode=mode)) == hits


@pytest.mark.full
@only_on(lambda name: name in ("aarch64", "armhf"))
def test_a_vector_load_that_begins_before_the_watched_bytes(board):
    assert watching.hits_in(debug(board, *watching.count_hits("awatch"), program="watched", mode="wide")) == 1


@only_on(WATCHED_ON.__contains__)
def test_tracepoints(board, tmp_path):
    (tmp_path / "script").write_text(
        "tvariable $count = 10\ntrace visit if index % 50 == 25\nactions\ncollect $args, total, $count\n"
        "teval $count = $count + 1\nwhile-stepping 2\ncollect $regs\nend\nend\n")
    output = debug(board, "break finished", f"source {tmp_path / 'script'}", "ftrace in_thread", "tstart", "continue",
                   "tstop", "tstatus", "tfind 3", "print index", "print total", "print $count", "print uncollected",
                   "x/3i $pc", "tfind", "tfind", "print/x $pc", "tfind none", "continue", program="traced")
    third = re.findall(r"(0x\w+) <visit\+\d+>:", output)[2]
    assert_in_order(output, "Collected 406 trace frames", "= 75$", "= 2775$", "= 11$", "= <unavailable>$",
                    f"= {third}$", "exited normally")
