"""Conditions that are compiled into the program: neither it nor the user can tell."""
import contextlib
import functools
import os
import platform
import re
import select
import signal
from pathlib import Path

import pytest

from support.debugging import TIMEOUT, Server, gdb, hex_text, symbol_address
from support.driving import EVERY_SIGNAL, NEVER, bytecode, connect, failing, print_command
from support.scenes import forbid_cores, until
from support.tools import backtrace, compile_program, functions, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="tests/boards covers AArch64")

MANY = 20_000_000  # ten minutes of traps


@functools.cache
def hot(*flags):
    return compile_program("programs/hot.c", flags=("-O2", "-g", "-pthread", "-fexceptions", *(flags or ["-no-pie"])))


@functools.cache
def address(name):
    return symbol_address(hot(), name)


def id_is(value):
    return bytecode(f"26000524{value:08x}1327")  # reg rdi, const32, equal, end


def insert(client, name, *options):
    assert client.ask(";".join((f"Z0,{address(name):x},1", *options))) == "OK"


def monitor(client, command):
    text, reply = "", client.ask("qRcmd," + hex_text(command))
    while reply != "OK":
        text, reply = text + bytes.fromhex(reply[1:]).decode(), client.receive()
    return text


def register(client, number):
    return int.from_bytes(bytes.fromhex(client.ask(f"p{number:x}")), "little")


def raw_bytes(pid, name):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 16, address(name))


@contextlib.contextmanager
def launched(*arguments, **options):
    with Server("127.0.0.1:0", hot(), *arguments, **options) as server, connect(server.port) as client:
        assert client.ask(f"QPassSignals:{EVERY_SIGNAL}") == "OK"
        yield server, client


def run_to_the_end(client):
    """Gives what the server says of its conditions."""
    insert(client, "done")
    assert "swbreak" in client.ask("vCont;c") and register(client, 16) == address("done")
    report = monitor(client, "conditions")
    assert client.ask(f"z0,{address('done'):x},1") == "OK" and client.ask("vCont;c").startswith("W00")
    return report


def debug(*commands, arguments, program=None, **options):
    program = program or hot()
    with Server("127.0.0.1:0", program, *arguments, **options) as server:
        output = gdb(f"target remote {server.address}", *commands, program=program)
        server.expect("sound")
    return output, server


@pytest.mark.parametrize("kind", ["-pie", pytest.param("-no-pie", marks=pytest.mark.full),
                                  pytest.param("-static", marks=pytest.mark.full)])
def test_gdb_sees_only_the_breakpoint_that_it_set(kind):
    output, server = debug("x/16xb &site", f"break *&site if $rdi % {MANY // 2} == 9999", "continue",
                           "continue", "print $rdi", "print $_siginfo.si_signo", "bt", "monitor bt",
                           "set breakpoint always-inserted on", "x/16xb &site", "stepi", "print $pc == &after_site",
                           "monitor conditions", "continue", arguments=("count", MANY), program=hot(kind))
    assert re.findall(r"^\$\d = (.*)", output, re.M) == [str(MANY // 2 + 9999), "5", "1"]
    assert len(re.findall(r"#0 .* mix.*\n *#1 .*\b(pass|count)\b", output)) == 2
    dumps = re.findall(r"^0x\w+ <\w+(?:\+\d+)?>:\t(0x\w\w\t.*)", output, re.M)
    assert len(dumps) == 4 and dumps[:2] == dumps[2:]
    assert "in the program" in output and "exited normally" in output and "\njump\n" in server.output


@pytest.mark.plain_build
def test_signal_handlers_and_their_backtraces_see_the_programs_own_code():
    with launched("signals", 3) as (server, client):
        insert(client, "site", NEVER)
        assert "in the program" in run_to_the_end(client)


def test_a_moved_instruction_faults_at_its_own_address():
    with launched("fault") as (server, client):
        insert(client, "load_site", NEVER)
        assert "in the program" in run_to_the_end(client)
        server.expect("handled\nsound")


def test_an_exception_passes_through_a_moved_call():
    with launched("throw") as (server, client):
        insert(client, "call_site", NEVER)
        assert "in the program" in run_to_the_end(client)
        server.expect("unwound\nsound")


@pytest.mark.plain_build
def test_a_condition_that_faults_acts_as_it_does_at_a_trap():
    outputs = []
    for eagerness, how in ("never", "no jump"), ("", "jump"):
        output, server = debug("break *&site if *pointer == 1", "continue", "print pointer == 0", "continue",
                               "print $pc == &site", "continue", arguments=["dangle"],
                               env={**os.environ, "UNSPOOL_PATCH": eagerness})
        assert f"\n{how}\nsound" in server.output
        outputs.append(re.sub(r"0x\w+|process \d+", "", output))
    assert outputs[0] == outputs[1] and outputs[0].count("Cannot access memory") == 2
    assert "exited normally" in outputs[0] and "SIGSEGV" not in outputs[0]


def test_a_condition_that_faults_leaves_the_signal_ignored_and_blocked():
    with launched("deaf") as (server, client):
        insert(client, "site", bytecode(f"24{address('pointer'):08x}1a1a27"))  # const32, ref64, ref64, end
        assert "in the program" in run_to_the_end(client)
        server.expect("\njump\nsound")


def test_commands_run_once_for_each_true_condition():
    every_thousandth = bytecode("2600052303e8080e27")  # reg rdi, const16, rem_unsigned, log_not, end
    with launched("count", 200_000) as (server, client):
        insert(client, "site", every_thousandth, print_command("hit"))
        assert "in the program" in run_to_the_end(client)
        server.expect("sound")
        assert server.output.count("hit\n") == 200


@pytest.mark.plain_build
def test_a_tracepoint_collects_each_true_condition_beside_a_breakpoint():
    output, server = debug(f"trace *&site if $rdi % {MANY // 10} == 5000", "tstart", "break *&site if $rdi == 700000",
                           "continue", "delete 2", "break done", "continue", "tstatus", "tstop", "continue",
                           arguments=("count", MANY))
    assert "Breakpoint 2, " in output and "Collected 10 trace frames" in output and "\njump\n" in server.output


@pytest.mark.full
def test_a_stop_after_a_moved_lead_is_at_the_breakpoint():
    output, _ = debug(f"break *&last_site if $rax == {5 * MANY + 6}", "continue", "print $pc == &last_site",
                      "print $rdi", "monitor conditions", "stepi", "print (long)$pc - (long)&last_site", "continue",
                      arguments=("count", MANY + 1))
    assert re.findall(r"^\$\d = (.*)", output, re.M) == ["1", str(MANY), "1"] and "in the program" in output


@pytest.mark.plain_build
def test_a_watchpoint_does_not_see_the_conditions_reads():
    output, server = debug("break main", "continue", "break *&site if values[3] != 0", "awatch values[3]", "continue",
                           arguments=["count"])
    assert "Value = " not in output and "exited normally" in output and "\njump\n" in server.output


@pytest.mark.parametrize("detaches", ["on", pytest.param("off", marks=pytest.mark.full)])
def test_children_and_new_programs_get_no_jump_that_is_not_theirs(detaches):
    follows = ["set follow-fork-mode child", "continue", "monitor conditions", "delete", "detach", "inferior 1"]
    output, server = debug(f"set detach-on-fork {detaches}", "break main", "continue", "delete",
                           "break *&site if $rdi == 1500", *follows * (detaches == "off"),
                           "set detach-on-fork on", "set follow-fork-mode parent", "continue", arguments=["family"])
    assert "failed" not in server.output and "exited normally" in output
    if detaches == "on":
        assert server.output.count("\njump") == 3
    else:
        assert "hit Breakpoint 2" in output and "in the program" in output


@pytest.mark.plain_build
def test_a_library_is_replaced_by_another_at_its_address():
    libraries = {name: str(compile_program("programs/hot_library.c", name=f"{name}.so",
                                           flags=("-O2", "-g", "-shared", "-fPIC", f"-DFACTOR={factor}")))
                 for name, factor in (("FIRST", 3), ("SECOND", 4))}
    output, _ = debug("break scale if id == 900", *["continue", "monitor conditions"] * 4, "continue",
                      arguments=["reload"], env={**os.environ, **libraries})
    assert output.count("scale (id=900)") == 4 and output.count("in the program") >= 4 and "exited normally" in output


@pytest.mark.plain_build
def test_the_c_library_runs_with_a_jump_in_each_of_many_functions():
    program = hot("-static")
    listing = run("nm", program).stdout
    symbols = {name: int(value, 16) for value, name in re.findall(r"^(\w+) [TtW] (.*)", listing, re.M)}
    places = {place for name, place in symbols.items() if re.fullmatch(r"_*(pthread|int|Unwind|uw)_\w+", name)}
    with Server("127.0.0.1:0", program, "throw", env={**os.environ, "UNSPOOL_PATCH": "always"}) as server, \
            connect(server.port) as client:
        assert client.ask("vCont;s").startswith("T05")
        for place in places:
            assert client.ask(f"Z0,{place:x},1;{NEVER}") == "OK"
        assert client.ask(f"Z0,{symbols['done']:x},1") == "OK" and "swbreak" in client.ask("vCont;c")
        assert monitor(client, "conditions").count("in the program") > 0.8 * len(places) > 50
        assert client.ask("D") == "OK"
        server.expect("unwound")


@pytest.mark.parametrize("mode, sites, condition, reason", [
    ("confined", ["site"], NEVER, "seccomp"),
    ("count", ["entered_site"], NEVER, "other code leads into"),
    ("count", ["site", "after_site"], NEVER, "another breakpoint"),
    ("count", ["site"], bytecode("2600110e27"), "general registers"),  # reg eflags, log_not, end
])
def test_the_trap_stays(mode, sites, condition, reason):
    with launched(mode) as (server, client):
        for name in reversed(sites):
            insert(client, name, condition)
        assert re.search(rf"^0x{address(sites[0]):x}: by the server, because .*{reason}", run_to_the_end(client), re.M)
        server.expect("no jump\nsound")


@pytest.mark.plain_build
@pytest.mark.parametrize("mode, name, verdict", [("throw", "call_site", "shadow stack"),
                                                 ("count", "site", "in the program")])
def test_a_shadow_stack_is_respected(mode, name, verdict):
    with launched(mode, env=failing(FAKE_SHADOW_STACK=address("pointer"))) as (_, client):
        insert(client, name, NEVER)
        assert verdict in run_to_the_end(client)


@pytest.mark.plain_build
@pytest.mark.parametrize("feature, verdict", [("ibt", "indirect branches"), ("", "in the program")])
def test_a_landing_pad_stays_where_the_cpu_checks_for_one(feature, verdict):
    shim = compile_program("programs/claim_features.c", flags=("-O2", "-D_GNU_SOURCE", "-shared", "-fPIC"))
    with launched("count", env={**os.environ, "LD_PRELOAD": str(shim), "CLAIMED_FEATURES": feature}) as (_, client):
        insert(client, "landing_site", NEVER)
        assert verdict in run_to_the_end(client)


@pytest.fixture(params=[("site", "site"), pytest.param(("last_site", "lead"), marks=pytest.mark.plain_build)],
                ids=["at", "before"])
def busy(request, spawn):
    """Two threads pass a breakpoint's place without a pause. The jump begins at it, or before it."""
    target = spawn(hot(), "serve", 2)
    assert target.stdout.readline() == "ready\n"
    target.site, target.jump = request.param
    target.code, target.maps = raw_bytes(target.pid, target.jump), executable_mappings(target)
    return target


def executable_mappings(target):
    return [line for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines() if "xp " in line]


def attached(target, **options):
    return Server("127.0.0.1:0", target.pid, mode=["--attach"], preexec_fn=forbid_cores, **options)


def await_jump(target):
    until(lambda: raw_bytes(target.pid, target.jump)[0] == 0xe9, "the jump")


def assert_untouched(target):
    assert raw_bytes(target.pid, target.jump) == target.code
    assert target.communicate("\n", TIMEOUT)[0] == "no jump\nsound\n"


def test_every_stop_is_in_the_programs_own_code(busy):
    with attached(busy) as server, connect(server.port) as client:
        insert(client, busy.site, id_is(1 << 30))
        places = set()
        while len(places) < 3 or address(busy.site) not in places:
            client.send("vCont;c")
            await_jump(busy)
            client.socket.sendall(b"\x03")
            client.receive()
            for thread in re.findall(r"p\w+\.\w+", client.ask("qfThreadInfo"))[1:]:
                assert client.ask("Hg" + thread) == "OK"
                places.add(register(client, 16))
            assert len(re.findall(r"#\d .* spin\b", monitor(client, "bt all"))) == 2
        assert all(0x400000 < place < address("etext") for place in places)
        assert client.ask(f"D;{busy.pid:x}") == "OK"
    assert executable_mappings(busy) == busy.maps
    assert_untouched(busy)


@pytest.mark.full
def test_a_core_has_the_programs_own_code_and_stacks(tmp_path):
    core = tmp_path / "core"
    debug("set breakpoint always-inserted on", "break *&site if $rdi < 0", "handle SIGALRM stop", "continue",
          f"gcore {core}", "handle SIGALRM nostop noprint", "continue", arguments=("signals", 2))
    threads = [functions(thread) for thread in backtrace("--core", core)["threads"]]
    assert sum("spin" in names and None not in names[:names.index("spin")] for names in threads) == 2
    assert gdb("x/8xb &site", program=hot()) in gdb(f"core {core}", "x/8xb &site", program=hot())


@pytest.mark.parametrize("forced_writes", [True, pytest.param(False, marks=pytest.mark.plain_build)])
def test_the_jump_comes_and_goes_under_running_threads(busy, forced_writes):
    environment = os.environ if forced_writes else failing(FAIL_FORCED_WRITES=1)
    with attached(busy, env=environment) as server, connect(server.port) as client:
        assert client.ask("QNonStop:1") == client.ask("vCont;c") == "OK"
        for turn in range(4):
            insert(client, busy.site, id_is((1 << 30) + turn // 2))
            await_jump(busy)
            assert client.ask(f"m{address(busy.jump):x},10") == busy.code.hex()
            if turn % 2:
                assert client.ask(f"z0,{address(busy.site):x},1") == "OK"
        until(lambda: raw_bytes(busy.pid, busy.jump) == busy.code, "the program's own code")
    assert_untouched(busy)


@pytest.mark.plain_build
@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM], ids=str)
def test_a_hot_condition_does_not_outlive_the_server(busy, death):
    with attached(busy) as server, connect(server.port) as client:
        insert(client, busy.site, id_is(1 << 30))
        client.send("vCont;c")
        await_jump(busy)
        before = user_ticks(busy.pid)
        until(lambda: all(now >= then + 2 for now, then in zip(user_ticks(busy.pid), before)),
              "both threads past their last traps")
        server.end(death)
    assert_untouched(busy)


def user_ticks(pid):
    """Of each thread but the first."""
    tasks = sorted(task for task in Path(f"/proc/{pid}/task").iterdir() if task.name != str(pid))
    return [int((task / "stat").read_text().split()[13]) for task in tasks]


def test_a_thread_in_the_clients_own_code_at_the_entry_point_never_runs_ours(busy):
    """gdb displaces instructions to two bytes past the entry point, where the server also makes its calls."""
    place = address("_start") + 2
    with attached(busy) as server, connect(server.port) as client:
        spinner = client.ask("qfThreadInfo").split(",")[-1]
        assert client.ask(f"M{place:x},2:ebfe") == "OK"  # jmp .
        assert client.ask("Hg" + spinner) == client.ask(f"P10={place.to_bytes(8, 'little').hex()}") == "OK"
        for turn in range(10):
            insert(client, busy.site, id_is((1 << 30) + turn))
            client.send("vCont;c")
            until(lambda: raw_bytes(busy.pid, busy.jump)[0] == 0xe9 or select.select([client.socket], [], [], 0)[0],
                  "the jump")
            client.socket.sendall(b"\x03")
            assert client.receive().startswith("T02")
            assert client.ask("Hg" + spinner) == client.ask(f"z0,{address(busy.site):x},1") == "OK"
            assert register(client, 16) == place
