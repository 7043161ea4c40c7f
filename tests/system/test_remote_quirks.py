"""`unspool bt --remote` against scripted stubs: small, odd, broken and hostile ones."""
import itertools
import json
import os
import re
import signal
import struct

import pytest

from support.machine import EXPECTED, NAMES, STACK, Machine, described, feature, register
from support.scenes import until
from support.stubs import Stub, packet, paged
from support.tools import UNSPOOL, functions, run
from truth.elf import Elf


@pytest.fixture
def machine():
    return Machine()


def test_three_packets_are_enough_and_the_stack_comes_in_blocks(machine):
    machine.assert_whole({})
    assert len([read for read in machine.stub.reads() if read.start >= STACK]) < 30


def test_a_small_packet_limit_is_kept(machine):
    machine.assert_whole({"qSupported.*": "PacketSize=40"})
    assert max(map(len, machine.stub.reads())) * 2 <= 0x40


def test_short_reads(machine):
    machine.assert_whole({r"m(\w+),(\w+)": lambda match: machine.read(match, most=5)})


def test_a_stub_that_fails_any_read_that_runs_off_its_memory(machine):
    def strict(match):
        reply = machine.read(match)
        return reply if len(reply) == 2 * int(match[2], 16) else "E.no such memory"
    machine.assert_whole({"qSupported.*": "PacketSize=8000", r"m(\w+),(\w+)": strict})


def test_runs_and_capital_digits(machine):
    def compressed(text):
        payload = re.sub(r"0{4,6}", lambda run: "0*" + chr(28 + len(run[0])), text.upper()).encode()
        return b"+$%s#%02X" % (payload, sum(payload) % 256)
    machine.assert_whole({"g": compressed(machine.hex_of(*NAMES)),
                          r"m(\w+),(\w+)": lambda match: compressed(machine.read(match))})


def test_unavailable_registers_stay_unknown(machine):
    trace = machine.trace({"g": "xx" * 8 * 7 + machine.hex_of(*NAMES[7:])}, "--registers")
    assert functions(trace["threads"][0]) == EXPECTED
    assert trace["threads"][0]["frames"][0]["registers"].get("rbx") is None


def test_no_frame_is_invented_without_a_pc(machine):
    thread, = machine.trace({"g": machine.hex_of(*NAMES[:-1]) + "xx" * 8})["threads"]
    assert thread["frames"] == [] and thread["end"] != "outermost"


def test_console_output_noise_and_notifications_are_passed_over(machine):
    chatter = b"boot: ok\r\n+" + packet("O" + b"hello \x1b[31m\n".hex()) + b"%Stop:T05#99"
    with Stub(machine.script({"g": chatter + packet(machine.hex_of(*NAMES))})) as stub:
        result = run(UNSPOOL, "bt", "--json", "--remote", stub.address, "--exe", machine.program)
    assert functions(json.loads(result.stdout)["threads"][0]) == EXPECTED
    assert result.stderr == "hello \\x1b[31m\n"


def test_a_refused_request_is_sent_again(machine):
    replies = iter([b"-", b"-", machine.hex_of(*NAMES)])
    machine.assert_whole({"g": lambda match: next(replies)})


def test_a_damaged_or_repeated_reply_is_not_believed(machine):
    good = packet(machine.hex_of(*NAMES))
    machine.assert_whole({"g": b"+" + good.replace(b"0", b"1", 40) + good + good})


@pytest.mark.parametrize("greeting, options, detaches", [(b"", [], False), (b"", ["--detach"], True),
                                                         (packet("T02thread:01;"), [], True)])
def test_only_a_target_that_was_running_is_let_go(machine, greeting, options, detaches):
    machine.trace({"qSupported.*": greeting + b"+" + packet(""), "D": "OK"}, *options)
    assert ("D" in machine.stub.requests) == detaches
    assert not any(request[0] in "cCsSkMXGPZ" for request in machine.stub.requests)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_the_middle_of_a_walk_lets_the_target_go(machine, spawn, ending):
    with Stub(machine.script({"g": b"+", "D": "OK"})) as stub:
        client = spawn(UNSPOOL, "bt", "--remote", stub.address, "--exe", machine.program, "--detach", "--timeout", 200,
                       preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL))
        until(lambda: "g" in stub.requests, "the request for registers")
        client.send_signal(ending)
        assert client.wait() == -ending
    assert stub.requests[-1] == "D"


def test_a_conversation_that_breaks_down_lets_the_target_go(machine):
    assert "damages" in machine.failure({"g": b"-", "D": "OK"}, "--detach")
    assert machine.stub.requests[-1] == "D"


@pytest.mark.parametrize("reply, detaches", [(b"-", True), ("E01", False)])
def test_an_attach_whose_outcome_is_unknown_is_undone(machine, reply, detaches):
    machine.failure({"qSupported.*": "multiprocess+", "vAttach;2a": reply, "D;2a": "OK"}, "--attach", 42)
    assert ("D;2a" in machine.stub.requests) == detaches


def test_the_target_does_not_wait_for_a_pager(machine, spawn):
    with Stub(machine.script({"D": "OK"})) as stub:
        client = spawn(UNSPOOL, "bt", "--remote", stub.address, "--exe", machine.program, "--detach", "--json",
                       pipesize=os.sysconf("SC_PAGESIZE"))
        until(lambda: "D" in stub.requests, "the detach")
        assert functions(json.load(client.stdout)["threads"][0]) == EXPECTED


def test_a_description_with_includes_gaps_and_registers_outside_g(machine):
    core = feature("i386.core", register("rip", more='regnum="40"'), register("junk", 80, 'regnum="2"'),
                   register("RSP", more='regnum="7"'))
    target = ('\r\n<?xml version="1.0"?><!DOCTYPE target SYSTEM "gdb-target.dtd"><target>'
              '<architecture>\n i386:x86-64 </architecture><xi:include href="part1.xml"/></target>\0')
    machine.assert_whole({**described(target, core),
                          "g": "ff" * 10 + machine.hex_of("rsp"), "p28": machine.hex_of("rip")})


def test_lldb_servers_kind_of_description(machine):
    registers = [register("rip", more='offset="8"'), register("esp", 32, 'offset="0" value_regnums="2"'),
                 register("rsp", more='offset="0"')]
    target = f"<target><architecture>x86_64</architecture><feature>{''.join(registers)}</feature></target>"
    machine.assert_whole({**described(target), "g": machine.hex_of("rsp", "rip")})


def test_threads_from_a_probe_that_knows_an_rtos(machine):
    threads = '<threads><thread id="20000100">Idle &lt;0&gt;</thread><thread id="20000200" name="Net"/></threads>'
    trace = machine.trace({"qSupported.*": "qXfer:threads:read+", r"qXfer:threads:read::(\w+),(\w+)": paged(threads),
                           r"\?": "T0bthread:20000200;", "Hg20000200": "OK", "Hg20000100": "E01"})
    running, idle = trace["threads"]
    assert (running["name"], running["signal"], functions(running)) == ("Net", "SIGSEGV", EXPECTED)
    assert (idle["name"], idle["signal"], idle["frames"]) == ("Idle <0>", None, [])


def test_a_thread_list_that_never_ends(machine):
    trace = machine.trace({"q[fs]ThreadInfo": "m1,2", "Hg.": "OK"})
    assert [thread["tid"] for thread in trace["threads"]] == [1, 2]


def test_a_probe_that_must_scan_and_attach_first(machine):
    scan = "qRcmd," + b"swd_scan".hex()
    trace = machine.trace({r"\?": "W00", "!": "OK", scan: b"+" + packet("O" + b"1 STM32\n".hex()) + packet("OK"),
                           "vAttach;1": "T05thread:1;", "Hg1": "OK", "D": "OK"}, "--monitor", "swd_scan", "--attach", 1)
    assert functions(trace["threads"][0]) == EXPECTED
    assert machine.stub.requests.index(scan) < machine.stub.requests.index("vAttach;1")
    assert machine.stub.requests[-1] == "D"


def test_a_connection_lost_during_the_walk_ends_the_trace_with_a_warning(machine):
    reads = itertools.count()
    trace = machine.trace({r"m(7ff\w+),(\w+)": lambda match: machine.read(match) if next(reads) < 4 else None})
    thread, = trace["threads"]
    assert thread["end"] == "unreadable" and functions(thread) == EXPECTED[:len(functions(thread))]
    assert any("closed the connection" in warning for warning in trace["warnings"])


@pytest.mark.parametrize("changes, message", [
    ({"qSupported.*": b""}, "no reply to 'qSupported' within 0.5 s"),
    ({"qSupported.*": b"SSH-2.0-OpenSSH\r\n"}, "not the gdb remote protocol"),
])
def test_silence_times_out(machine, changes, message):
    assert message in machine.failure(changes, "--timeout", 0.5)


@pytest.mark.parametrize("changes, message", [
    ({"g": None}, "closed the connection"),
    ({"g": b"-"}, "damages too many packets"),
    ({"g": "E01"}, "cannot read the registers"),
    ({"g": "00" * 68}, "is for x86_64, but the stub at .* sends only 68 bytes"),
    ({r"\?": "W00"}, "no process"),
    ({r"\?": "Tzz"}, "malformed"),
    (described("<target><feature></target>"), "target description: the stub's reply is malformed"),
    (described('<!DOCTYPE t [<!ENTITY a "aaaa">]><target>&a;</target>'), "malformed"),
    (described(feature("i386.core", register("rip", 1 << 40))), "malformed"),
    (described(f"<target><architecture>aarch64</architecture>{feature('aarch64.core', register('pc'))}</target>"),
     "nested is for x86_64, but the stub at .* is for aarch64"),
    (described(feature("arm.m-profile", register("pc", 32))), "is for x86_64, but the stub at .* is for cortex-m"),
    (described(f"<target><architecture>s390:64-bit</architecture>{feature('s390.core', register('pswa'))}</target>"),
     "is for x86_64, but the stub at .* is for s390:64-bit"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_broken_stub_gets_one_line(machine, changes, message):
    assert re.search(message, machine.failure(changes))


def test_a_file_for_an_unsupported_cpu_names_both(machine, tmp_path):
    elf = Elf(machine.program)
    elf.data[18:20] = struct.pack("<H", 258)
    machine.program = tmp_path / "foreign"
    machine.program.write_bytes(elf.data)
    target = f"<target><architecture>i386:x86-64</architecture>{feature('i386.core', register('rip'))}</target>"
    message = machine.failure(described(target))
    assert re.search("LoongArch, which unspool cannot unwind; .* is for i386:x86-64", message)
