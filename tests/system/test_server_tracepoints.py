"""Tracepoints, as gdb uses them."""
import re

import pytest

from support.debugging import Server, gdb, symbol_address
from support.driving import connect, fixed_program
from support.scenes import status_field
from support.tools import compile_program


@pytest.fixture
def program():
    return compile_program("programs/traced.c", flags=("-O0", "-g", "-pthread", "-no-pie"))


def run_script(tmp_path, program, address, script):
    (tmp_path / "script").write_text(f"target remote {address}\n{script}\n")
    return gdb(f"source {tmp_path / 'script'}", program=program)


def experiment(tmp_path, program, setup, questions, stop="tstop"):
    """Runs the whole program under the tracepoints, which must not disturb it."""
    with Server("127.0.0.1:0", program) as server:
        output = run_script(tmp_path, program, server.address, f"break finished\n{setup}\ntstart\ncontinue\n"
                            f"tstatus\n{stop}\n{questions}\ntfind none\ncontinue")
    assert "exited normally" in output
    return output


def values(output):
    return re.findall(r"^\$\d+ = (.*)", output, re.M)


def test_collected_values_conditions_variables_and_a_saved_file(tmp_path, program):
    setup = ("tvariable $count = 10\ntrace visit if index % 25 == 0\nactions\n"
             "collect $regs, $args, total, $count\ncollect/s name\nteval $count = $count + 1\nend")
    questions = "tfind start\ntfind\nprint index\nprint total\nprint $count\nprint name\nprint uncollected"
    output = experiment(tmp_path, program, setup, f"print $count\n{questions}\ntsave {tmp_path / 'saved'}")
    assert "Collected 4 trace frames" in output
    expected = ["25", "300", "11", '"odd"', "<unavailable>"]
    assert [re.sub(r"^0x\w+ ", "", value) for value in values(output)] == ["14", *expected]
    saved = gdb(f"target tfile {tmp_path / 'saved'}", *questions.splitlines(), program=program)
    assert [re.sub(r"^0x\w+ ", "", value) for value in values(saved)] == expected


def test_steps_are_collected_until_the_pass_count(tmp_path, program):
    setup = "trace visit\npasscount 2\nactions\nwhile-stepping 3\ncollect $regs\nend\nend"
    output = experiment(tmp_path, program, setup, "tfind start\nx/4i $pc\n" + "tfind\nprint/x $pc\n" * 3, stop="")
    assert "stopped by tracepoint 2" in output and "Collected 8 trace frames" in output
    assert values(output) == re.findall(r"^(?:=>)? +(0x\w+) <visit\+\d+>:", output, re.M)[1:]


@pytest.mark.parametrize("circular, status, first", [("off", "buffer was full", 0), ("on", "of 100 created", 90)])
def test_a_full_buffer_says_so_or_drops_the_oldest(tmp_path, program, circular, status, first):
    frame_size = 6 + 11 + 4
    setup = (f"set trace-buffer-size {10 * frame_size}\nset circular-trace-buffer {circular}\n"
             "trace visit\nactions\ncollect latest\nend")
    output = experiment(tmp_path, program, setup, "tfind start\nprint latest\ntfind 9\nprint latest",
                        stop="tstop" if circular == "on" else "")
    assert status in output and values(output) == [str(first), str(first + 9)]


def test_a_breakpoint_at_a_tracepoint_collects_each_hit_once(tmp_path, program):
    output = experiment(tmp_path, program, "trace visit\nbreak visit\nignore 3 1000", "")
    assert "Collected 100 trace frames" in output


def test_no_thread_is_missed(tmp_path, program):
    assert "Collected 400 trace frames" in experiment(tmp_path, program, "ftrace in_thread", "")


def test_an_expression_that_fails_stops_the_run_and_says_why(tmp_path, program):
    output = experiment(tmp_path, program, "trace visit if 100 / (3 - index)", "", stop="")
    assert re.search(r"stopped by an error \(.*divides by zero.*tracepoint 2", output)


@pytest.mark.parametrize("goes_on", [True, False])
def test_tracing_goes_on_without_a_client_only_if_asked(spawn, goes_on):
    program = fixed_program("scenes")
    target = spawn(program, "echo")
    assert target.stdout.readline() == "ready\n"
    definition = f"1:{symbol_address(program, 'mark'):x}:E:0:0"
    with Server("--attach", "127.0.0.1:0", target.pid) as server:
        with connect(server.port) as client:
            for packet in ("QTinit", f"QTDP:{definition}", f"QTDisconnected:{goes_on:d}", "QTStart"):
                assert client.ask(packet) == "OK"
        print("hello", file=target.stdin, flush=True)
        assert target.stdout.readline() == "1 hello\n"
        with connect(server.port) as client:
            assert client.ask("qTStatus").startswith("T1;tunknown:0;tframes:1;" if goes_on else "T0;tdisconnected")
            assert (client.ask("qTfP"), client.ask("qTsP")) == (f"T{definition}", "l")
            assert client.ask("QTBuffer:size:10000001").startswith("E.the trace buffer's limit")
    assert status_field(target.pid, "TracerPid") == "0"
    assert target.communicate("hello\n")[0].endswith("hello\n")
