"""What gdb can ask about a process: thread-local variables, libraries, memory, the machine, and monitor commands."""
import json
import re
import xml.etree.ElementTree as ElementTree

import pytest

from support.debugging import Client, Server, gdb, hex_text, symbol_address
from support.driving import connect, fixed_program
from support.tools import SERVER, compile_program


def tls_library(name, cc, *flags):
    return compile_program("programs/tls_library.c", cc=cc, name=f"lib{name}.so",
                           flags=("-O2", "-g", "-fPIC", f"-DNAME=in_{name}", f"-DSETTER=set_{name}", *flags))


def printed(output):
    return re.findall(r"^\$\d+ = (.*)$", output, re.M)


@pytest.mark.parametrize("cc", ["gcc", "musl-gcc"])
def test_thread_locals_in_libraries(cc):
    linked, closed, loaded = (tls_library(name, cc, "-shared") for name in ("linked", "closed", "loaded"))
    program = compile_program("programs/tls_user.c", cc=cc, flags=("-O2", "-g", "-pthread", linked))
    show = "print {in_program, in_linked, in_loaded}"
    with Server("127.0.0.1:0", program, closed, loaded) as server:
        output = gdb(f"target remote {server.address}", "break all_set", "continue", "continue", show, "thread 1", show,
                     program=program)
        assert set(server.requests("qSymbol")) <= {"qSymbol::"}
    assert printed(output) == ["{21, 22, 23}", "{11, 12, 13}"], output


def test_a_closed_librarys_thread_local_block_is_not_taken_for_its_successors():
    closed, loaded = (tls_library(name, "gcc", "-shared") for name in ("closed", "loaded"))
    program = compile_program("programs/tls_successor.c")
    with Server("127.0.0.1:0", program, closed, loaded) as server:
        output = gdb(f"target remote {server.address}", "break look", "continue", "print in_loaded", "continue",
                     "print in_loaded", program=program)
    assert printed(output) == ["2"], output


def test_musl_lists_its_libraries_with_no_slot_in_the_program(tmp_path):
    """As on MIPS, where musl does not fill the slot of a position-independent program."""
    linked = tls_library("linked", "musl-gcc", "-shared")
    whole = compile_program("programs/tls_user.c", cc="musl-gcc", flags=("-O2", "-g", linked)).read_bytes()
    debug, symbolic = (tag.to_bytes(16, "little") for tag in (21, 16))
    assert whole.count(debug) == 1
    program = tmp_path / "program"
    program.write_bytes(whole.replace(debug, symbolic))
    program.chmod(0o755)
    with Server("127.0.0.1:0", program) as server:
        output = gdb(f"target remote {server.address}", "break main", "continue", "info sharedlibrary",
                     program=program)
    assert re.search(r"Yes .*liblinked.so", output), output


@pytest.mark.parametrize("cc, linking", [("gcc", "-static"), ("gcc", "-static-pie"), ("musl-gcc", "-static")])
def test_thread_locals_in_a_static_program(cc, linking):
    program = compile_program("programs/tls_user.c", cc=cc,
                              flags=("-O2", "-g", "-pthread", linking, tls_library("linked", cc, "-c")))
    with Server("127.0.0.1:0", program) as server:
        output = gdb(f"target remote {server.address}", "break all_set", "continue", "continue",
                     "print {in_program, in_linked}", "print odd_size", program=program)
    assert printed(output) == ["{21, 22}", '"abcd"'], output


def test_a_32_bit_programs_variables_and_signals():
    cc = "i686-linux-gnu-gcc"
    program = compile_program("programs/workshop.c", cc=cc, flags=("-O2", "-g", "-pthread", "-static"))
    with Server("127.0.0.1:0", program, "signal") as server:
        output = gdb(f"target remote {server.address}", "continue", "print own_number",
                     "print $_siginfo._sifields._kill.si_pid", "set var $_siginfo._sifields._kill.si_uid = 77",
                     "print $_siginfo._sifields._kill.si_uid", program=program)
        assert printed(output) == ["100", server.expect(r"pid = (\d+)")[1], "77"]


@pytest.fixture
def workshop():
    return compile_program("programs/workshop.c", flags=("-O2", "-g", "-pthread"))


def test_gdb_finds_everything_with_no_local_file(workshop):
    with Server("127.0.0.1:0", workshop) as server:
        output = gdb(f"target remote {server.address}", "break outer", "continue", "info sharedlibrary", "info threads",
                     "info auxv", "find /w &exit_code, +4096, 1", "print &exit_code",
                     "print $_siginfo.si_signo", "info os procgroups", sysroot="target:")
        assert server.requests("qSearch:memory") and server.requests("vFile:pread")
    assert f"Reading symbols from target:{workshop}" in output
    assert re.search(r"Yes.*target:/lib.*libc.so.6", output) and "AT_PHDR" in output
    assert len(re.findall(r'Thread \d+\.\d+ "worker"', output)) == 2
    assert re.search(r"^0x\w+ <exit_code>$", output, re.M)
    assert printed(output)[-1] == "5"
    assert re.search(rf"^\d+ +workshop +\d+ +{workshop}", output, re.M)


def test_a_smashed_library_list_ends(workshop):
    first = "((long *)*(long *)((char *)&_r_debug + 8))"
    read = "maintenance packet qXfer:libraries-svr4:read::0,10000"
    with Server("127.0.0.1:0", workshop) as server:
        output = gdb(f"target remote {server.address}", "break main", "continue", f"set $vdso = (long *){first}[3]",
                     "set $libc = (long *)$vdso[3]", read, "set $libc[3] = (long)$vdso", read, "set $vdso[1] = 16",
                     read, "set $vdso[3] = 16", read, program=workshop)
    lists = re.findall(r'received: "l(.*)"', output)
    assert [len(ElementTree.fromstring(text)) for text in lists] == [3, 2, 1, 0]


def test_every_table_of_the_machine_is_well_formed():
    with Server("--multi", "127.0.0.1:0") as server, Client(server.port) as client:
        def rows(kind):
            table = ElementTree.fromstring(client.read_object("osdata", kind, page=500).encode("latin-1"))
            return [{column.get("name"): column.text for column in item} for item in table]

        tables = {row["Type"]: rows(row["Type"]) for row in rows("")}
        assert any(row["pid"] == str(server.process.pid) and "--multi" in row["command"] for row in tables["processes"])
        assert any(row["local port"] == str(server.port) and row["local address"] == "127.0.0.1"
                   and row["state"] == "LISTEN" for row in tables["sockets"])
        assert tables["cpus"][0]["processor"] == "0"
        assert client.ask("qXfer:osdata:read:nonsense:0,100") == "l"


def test_a_batch_of_breakpoints_is_taken_in_order():
    program = fixed_program("scenes")
    mark, main = (f"{symbol_address(program, name):x}" for name in ("mark", "main"))
    batch = json.dumps({"breakpoint_requests": [f"Z0,{main},1", "Z0,0,1", "k", f"Z0,{mark},1", f"z0,{main},1"]})
    with Server("127.0.0.1:0", program, "report") as server, Client(server.port) as client:
        client.ask("QStartNoAckMode")
        assert "jMultiBreakpoint+" in client.ask("qSupported:multiprocess+")
        for broken in "", "[]", batch[:-2], batch.replace('", "', '" "'):
            assert client.ask(f"jMultiBreakpoint:{broken}").startswith("E")
        assert json.loads(client.ask(f"jMultiBreakpoint: {batch}")) == {"results": ["OK", "E0e", "E16", "OK", "OK"]}
        unescaped = b'jMultiBreakpoint:{"breakpoint_requests":[]}'
        client.socket.sendall(b"$%s#%02x" % (unescaped, sum(unescaped) % 256))
        assert client.receive() == '{"results":[]}'
        assert f"10:{int(mark, 16).to_bytes(8, 'little').hex()};" in client.ask("vCont;c")


@pytest.mark.parametrize("feature, count", [("multi-wp-addr+", 2), ("swbreak+", 1)])
def test_one_store_reports_each_watchpoint_that_it_may_have_changed(feature, count):
    program = fixed_program("scenes")
    watched = symbol_address(program, "watched")
    with Server("127.0.0.1:0", program, "report") as server, connect(server.port, feature) as client:
        for address in watched, watched + 4, watched + 128:
            assert client.ask(f"Z2,{address:x},4") == "OK"
        assert client.ask(f"Z0,{symbol_address(program, 'mark'):x},1") == "OK"
        while "swbreak" not in client.ask("vCont;c"):
            continue
        assert client.ask(f"z0,{symbol_address(program, 'mark'):x},1") == "OK"
        reported = {int(address, 16) for address in re.findall(r"watch:(\w+)", client.ask("vCont;c"))}
    assert len(reported) == count and reported <= {watched, watched + 4}


def test_searches_and_batches_at_the_edge_of_memory():
    program = compile_program("programs/workshop.c", flags=("-O2", "-pthread", "-static"))
    address = symbol_address(program, "exit_code")
    with Server("127.0.0.1:0", program) as server, Client(server.port) as client:
        client.ask("QStartNoAckMode")
        assert "MultiMemRead+" in client.ask("qSupported:multiprocess+")
        assert client.ask(f"MultiMemRead:ranges:{address:x},4,10,8,{address:x},1;") == "4,0,1;\x01\0\0\0\x01"
        assert client.ask("MultiMemRead:ranges:10;").startswith("E")
        # A match that straddles two of the server's chunks.
        start = 0x400000
        pattern = bytes.fromhex(client.ask(f"m{start + (256 << 10) - 3:x},40")).decode("latin-1")
        assert client.ask(f"qSearch:memory:{start:x};80000;{pattern}") == f"1,{start + (256 << 10) - 3:x}"
        assert client.ask(f"qSearch:memory:{start:x};100;absent") == "0"
        assert client.ask(f"qSearch:memory:{start:x};ffffffffffff;not anywhere").startswith("E")
        assert re.search(r"Section .text.*: matched", gdb(f"target remote | {SERVER} - {program}",
                                                          "compare-sections .text", program=program))
        assert client.ask("qCRC:0,10").startswith("E")
        assert client.ask("qMemoryRegionInfo:10") == f"start:10;size:{start - 0x10:x};"
        assert f"permissions:rw;name:{hex_text(program)};" in client.ask(f"qMemoryRegionInfo:{address:x}")


def test_monitor_commands(workshop):
    with Server("127.0.0.1:0", workshop) as server:
        output = gdb(f"target remote {server.address}", "break triple", "continue", "set backtrace past-main", "bt",
                     "echo ours\\n", "monitor bt", "echo all\\n", "monitor BT all", "monitor bt 1", "monitor what",
                     "monitor exit", program=workshop)
        assert server.process.wait(60) == 0
    theirs, ours, everything = re.split(r"^(?:ours|all)$", output, flags=re.M)
    assert re.findall(r"#[1-9] +(0x\w+) in", theirs) == re.findall(r"#[1-9] +(0x\w+)", ours)
    assert re.findall(r"0x\w+  (\w+)\+", ours)[:4] == ["triple", "inner", "outer", "main"]
    assert everything.count("end: outermost frame") == 3
    assert "no such thread" in everything and "Unknown monitor command" in everything


def test_the_backtrace_object_pages_and_limits(workshop):
    with Server("127.0.0.1:0", workshop, "spin", "20") as server, Client(server.port) as client:
        client.send("c")
        server.expect("inner got")
        client.socket.sendall(b"\x03")
        assert client.receive().startswith("T")
        whole = client.read_object("unspool-backtrace", "all;maps;names;registers;unknown=1")
        assert client.read_object("unspool-backtrace", "all;maps;names;registers", page=333) == whole
        assert whole.count("end reason=outermost") == 21 and whole.count(f"function={hex_text('idle')} ") == 60
        assert re.search(rf"^module .* build-id=\w+ path={hex_text(workshop)}$", whole, re.M)
        tid = re.findall(r"^thread tid=(\w+)", whole, re.M)[-1]
        kinds = [line.split()[0] for line in client.read_object("unspool-backtrace", f"{tid};frames=2").splitlines()]
        assert kinds == ["process", "thread", "frame", "frame", "end"]
        assert client.ask("qXfer:unspool-backtrace:read:7fffffff:0,100").startswith("E")


def test_monitor_bt_is_of_the_thread_that_stopped_whichever_gdb_read_last(workshop):
    with Server("127.0.0.1:0", workshop) as server:
        output = gdb(f"target remote {server.address}", "break triple", "continue", "info threads", "echo ours\\n",
                     "monitor bt", program=workshop)
    assert re.search(r"^ours\nThread .*\n +#0 +0x\w+  triple\+", output, re.M)


def test_generated_code_has_the_names_of_this_stop():
    program = compile_program("programs/regenerate.c")
    ask = ("continue", "monitor bt", "maintenance packet qXfer:unspool-backtrace:read:all;names:0,1000")
    with Server("127.0.0.1:0", program) as server:
        output = gdb(f"target remote {server.address}", *ask, *ask, "continue", program=program)
    assert re.findall(r"#0 +0x\w+  (\w+_block)", output) == ["first_block", "second_block"]
    assert [bytes.fromhex(name) for name in re.findall(r"exact=1 function=(\w+)", output)] == \
        [b"first_block", b"second_block"]
