"""Whatever the client does or fails to do, the program is left as it would have been."""
import os
import select
import signal
import sys

import pytest

from support.debugging import TIMEOUT, Client, Server, gdb, hex_text, lldb, symbol_address
from support.driving import NEVER, connect, failing, fixed_program, print_command, stopped_thread
from support.scenes import forbid_cores, status_field, until
from support.tools import SERVER, compile_program, run


@pytest.fixture
def echo(spawn):
    """A program that waits in epoll_wait, calls `mark` for each line, and says if it sees EINTR or SIGINT."""
    program = fixed_program("scenes")
    target = spawn(program, "echo")
    target.mark, target.watched = (f"{symbol_address(program, name):x}" for name in ("mark", "watched"))
    assert target.stdout.readline() == "ready\n"
    return target


def assert_answers(target):
    print("hello", file=target.stdin, flush=True)
    assert target.stdout.readline() == "1 hello\n"


def attached(target, **options):
    return Server("127.0.0.1:0", target.pid, mode=["--attach"], **options)


@pytest.mark.parametrize("state", ["stopped", "running", "at the breakpoint"])
@pytest.mark.parametrize("ending", ["disconnect", "terminate"])
def test_traps_go_with_the_client_or_the_server(echo, state, ending):
    with attached(echo) as server, connect(server.port) as client:
        assert client.ask(f"Z0,{echo.mark},1") == client.ask(f"Z2,{echo.watched},8") == "OK"
        if state != "stopped":
            client.send("vCont;c")
            assert client.ask("qC").startswith("QC")
        if state == "at the breakpoint":
            print("first", file=echo.stdin, flush=True)
            assert "swbreak" in client.receive()
        if ending == "terminate":
            server.process.terminate()
            assert server.process.wait() == 0
        else:
            client.socket.close()
            with connect(server.port) as probe:
                assert probe.ask("qC")
        if state == "at the breakpoint":
            assert echo.stdout.readline() == "1 first\n"
        assert_answers(echo)
    assert status_field(echo.pid, "TracerPid") == "0"
    assert_answers(echo)


@pytest.mark.plain_build
@pytest.mark.parametrize("state", ["running", "at the breakpoint", "after a step", "running, with no forced writes"])
@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT, signal.SIGRTMIN], ids=str)
def test_the_program_survives_the_servers_death(echo, state, death):
    environment = failing(FAIL_FORCED_WRITES=int("forced" in state))
    with attached(echo, env=environment, preexec_fn=forbid_cores) as server, connect(server.port) as client:
        assert client.ask(f"Z0,{echo.mark},1") == client.ask(f"Z2,{echo.watched},8") == "OK"
        client.send("vCont;c")
        assert client.ask("qC").startswith("QC")
        if not state.startswith("running"):
            print("first", file=echo.stdin, flush=True)
            assert "swbreak" in client.receive()
        if state == "after a step":
            assert client.ask(f"z0,{echo.mark},1") == "OK" and client.ask("vCont;s").startswith("T05")
        server.end(death)
    if not state.startswith("running"):
        assert echo.stdout.readline() == "1 first\n"
    assert_answers(echo)


@pytest.mark.plain_build
@pytest.mark.parametrize("aim", [os.kill, os.killpg])
def test_a_hot_breakpoint_survives_sigkill(spawn, aim):
    program = fixed_program("churn", "-fcf-protection=none")
    target = spawn(program)
    assert target.stdout.readline() == "running\n"
    with attached(target, start_new_session=True, env={**os.environ, "UNSPOOL_PATCH": "never"}) as server, \
            connect(server.port) as client:
        server.expected_status = -signal.SIGKILL
        assert client.ask("QPassSignals:14;2f") == "OK"
        assert client.ask(f"Z0,{symbol_address(program, 'square'):x},1;{print_command('hit')}") == "OK"
        client.send("vCont;c")
        server.expect("hit")
        aim(server.process.pid, signal.SIGKILL)
        until(lambda: server.ended, "the server's child end")
    assert target.communicate()[0] == "wrong 0, signals lost 0, payload lost 0\n"


@pytest.mark.plain_build
def test_code_is_written_where_the_memory_file_refuses(echo):
    with attached(echo, env=failing(FAIL_FORCED_WRITES=1)) as server, connect(server.port) as client:
        original = client.ask(f"m{echo.mark},b")
        assert client.ask(f"M{echo.mark},b:{'90' * 11}") == "OK" and client.ask(f"m{echo.mark},b") == "90" * 11
        assert client.ask(f"M{echo.mark},b:{original}") == "OK" and client.ask("M0,1:00").startswith("E")
        assert client.ask("QNonStop:1") == client.ask("vCont;c") == "OK"
        assert client.ask(f"Z0,{echo.mark},1;{print_command('hit')}") == "OK"
        assert_answers(echo)
        server.expect("hit")
        assert client.ask(f"z0,{echo.mark},1") == "OK"
        assert_answers(echo)
        assert client.ask(f"Z0,{echo.mark},1") == client.ask("D") == "OK"
    assert_answers(echo)


def interrupt_and_continue(client):
    client.socket.sendall(b"\x03")
    assert client.receive().startswith("T02")
    client.send("vCont;c")
    assert client.ask("qC").startswith("QC")


@pytest.mark.parametrize("ending", ["continue", "step", "detach", "detach and attach"])
def test_a_write_that_stops_have_cut_returns_its_whole_count(spawn, ending):
    size = 1 << 20
    target = spawn(sys.executable, "-c", f"import os; os.write(1, b'%d' % os.write(1, b'.' * {size}))", text=False)
    assert select.select([target.stdout], [], [], TIMEOUT)[0]
    until(lambda: status_field(target.pid, "State") == "S", "the write block")
    with Server("--multi", "127.0.0.1:0") as server, connect(server.port) as client:
        assert client.ask(f"vAttach;{target.pid:x}").startswith("T")
        client.send("vCont;c")
        for _ in range(3):
            assert target.stdout.read(10000) == b"." * 10000
            interrupt_and_continue(client)
        client.socket.sendall(b"\x03")
        assert client.receive().startswith("T02")
        if ending.startswith("detach"):
            assert client.ask("D") == "OK"
        if ending == "detach and attach":
            assert client.ask(f"vAttach;{target.pid:x}").startswith("T")
        if ending != "detach":
            client.send("vCont;s" if ending == "step" else "vCont;c")
        assert target.stdout.read(size - 30000) == b"." * (size - 30000)
        if ending == "step":
            assert client.receive().startswith("T05") and client.ask("D") == "OK"
        assert target.stdout.read() == b"%d" % size


@pytest.mark.plain_build
@pytest.mark.parametrize("ending", ["detach", signal.SIGTERM, signal.SIGSEGV, signal.SIGKILL], ids=str)
def test_a_write_is_finished_after_the_server_has_exited(spawn, ending):
    size = 1 << 20
    target = spawn(sys.executable, "-c", f"import os; os.write(1, b'%d' % os.write(1, b'.' * {size}))", text=False)
    assert select.select([target.stdout], [], [], TIMEOUT)[0]
    until(lambda: status_field(target.pid, "State") == "S", "the write block")
    with attached(target, preexec_fn=forbid_cores) as server:
        with connect(server.port) as client:
            if ending == "detach":
                assert client.ask("D") == "OK"
            else:
                assert client.ask("qC")
                server.expected_status = 0 if ending == signal.SIGTERM else -ending
                server.process.send_signal(ending)
                assert client.receive() is None
        server.process.wait(TIMEOUT)
        until(lambda: server.ended, "its output end")
    assert target.stdout.read() == b"." * size + b"%d" % size


def test_a_timeout_keeps_its_deadline_across_stops(spawn):
    """Each stop comes sooner than the timeout, so a wait that began afresh would never end."""
    script = ("import ctypes, select; poll = select.epoll(); print(flush=True); "
              "print(ctypes.CDLL(None).epoll_wait(poll.fileno(), ctypes.create_string_buffer(16), 1, 1000), "
              "flush=True); input()")
    target = spawn(sys.executable, "-c", script)
    target.stdout.readline()
    with attached(target) as server, connect(server.port) as client:
        client.send("vCont;c")
        for _ in range(200):
            if select.select([target.stdout], [], [], 0.05)[0]:
                break
            interrupt_and_continue(client)
        else:
            pytest.fail("the wait never ended")
        assert target.stdout.readline() == "0\n"


@pytest.mark.parametrize("cc", ["gcc", "i686-linux-gnu-gcc"])
@pytest.mark.parametrize("timeout", [[], [500]], ids=["transfers", "timeouts"])
def test_every_blocking_call_ends_as_it_would_alone(spawn, cc, timeout):
    program = compile_program("programs/blocking.c", cc=cc,
                              flags=("-O2", "-D_GNU_SOURCE", "-pthread", "-static", "-fomit-frame-pointer"))
    target = spawn(program, *timeout)
    target.stdout.readline()
    with Server("--multi", "127.0.0.1:0") as server, connect(server.port) as client:
        stop = client.ask(f"vAttach;{target.pid:x}")
        assert client.ask("QPassSignals:1e") == "OK"
        for turn in range(1000):
            if not stop.startswith("T"):
                break
            client.send("vCont;c")
            if turn == 3 and not timeout:
                print(file=target.stdin, flush=True)
            if not select.select([client.socket], [], [], 0.05)[0]:
                client.socket.sendall(b"\x03")
            stop = client.receive()
    assert target.stdout.read() == "done\n"


def with_shadow_stack(*arguments):
    program = fixed_program("shadowed")
    environment = failing(FAKE_SHADOW_STACK=symbol_address(program, "shadow_pointer"))
    return program, Server("127.0.0.1:0", program, *arguments, env=environment)


@pytest.mark.plain_build
def test_calls_and_returns_keep_a_shadow_stack_in_step():
    program, server = with_shadow_stack()
    with server:
        output = gdb(f"target remote {server.address}", "break enter", "continue", "print $pl3_ssp",
                     "print (long)inner() + 5", "break inner", "continue", "return", "delete", "continue",
                     program=program)
    assert "<shadow+64>" in output and "= 5" in output and "exited with code 01" in output, output
    program, server = with_shadow_stack()
    with server:
        output = lldb(f"gdb-remote {server.address}", "b inner", "continue", "thread return", "continue")
    assert "exited with status = 1 " in output, output


@pytest.mark.plain_build
def test_a_return_that_the_program_got_wrong_still_faults():
    program, server = with_shadow_stack("wrong")
    with server:
        output = gdb(f"target remote {server.address}", "break main", "continue", "next", "print (long)inner()",
                     "continue", "set var shadow_pointer = 0", "handle SIGSEGV nopass", "stepi", "print $pl3_ssp",
                     "print (int)getpid() > 0", "kill", program=program)
    assert "SIGSEGV" in output and "= <unavailable>" in output and "= 1" in output, output


@pytest.mark.parametrize("meanwhile, status", [("pass", 0), ("os.execv('/bin/sh', ['sh', '-c', last])", -5)],
                         ids=["same program", "exec"])
def test_a_breakpoint_with_sigtrap_blocked_leaves_the_handler(spawn, meanwhile, status):
    script = ("import os, signal; signal.signal(signal.SIGTRAP, lambda *_: None); last = 'read line; kill -TRAP $$'; "
              "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTRAP]); print(flush=True); os.read(0, 1); "
              f"os.getppid(); signal.pthread_sigmask(signal.SIG_SETMASK, []); {meanwhile}; "
              "os.getppid(); os.read(0, 1); signal.raise_signal(signal.SIGTRAP)")
    target = spawn(sys.executable, "-c", script, preexec_fn=forbid_cores)
    target.stdout.readline()
    with attached(target) as server:
        print(file=target.stdin, flush=True)
        output = gdb(f"target remote {server.address}", "break getppid", "continue", "continue", "detach")
    assert output.count("Breakpoint 1,") == 2, output
    target.communicate("\n")
    assert target.returncode == status


def test_a_stopped_process_stays_stopped(echo):
    echo.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, echo.pid, os.WSTOPPED)
    with attached(echo) as server, connect(server.port) as client:
        assert client.ask("?").startswith("T00")
        assert client.ask("D") == "OK"
    until(lambda: status_field(echo.pid, "State") == "T", "state T")
    echo.send_signal(signal.SIGCONT)
    assert echo.communicate("hello\n")[0].endswith("1 hello\n")


def test_job_control_works_under_the_debugger(echo):
    with attached(echo) as server, connect(server.port) as client:
        assert client.ask("QPassSignals:11;13") == "OK"
        client.send("vCont;c")
        echo.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, echo.pid, os.WSTOPPED)
        echo.send_signal(signal.SIGCONT)
        assert_answers(echo)


def test_a_reported_signal_is_delivered_at_detach(echo):
    with attached(echo) as server, connect(server.port) as client:
        client.send("vCont;c")
        echo.terminate()
        assert client.receive().startswith("T0f")
        assert client.ask("D") == "OK"
    assert echo.wait() == -signal.SIGTERM


def test_sigpoll_in_the_pass_list_does_not_hide_sigio():
    with Server("127.0.0.1:0", "sh", "-c", "kill -IO $$") as server, connect(server.port) as client:
        assert client.ask("QPassSignals:21") == "OK"
        assert client.ask("vCont;c").startswith("T17")


def test_a_signal_from_the_client_is_delivered_from_an_interrupt(echo):
    with attached(echo) as server, connect(server.port) as client:
        assert client.ask("vCont;C0f") == f"X0f;process:{echo.pid:x}"
    assert echo.wait() == -signal.SIGTERM


def test_a_process_that_is_killed_while_stopped(echo):
    with attached(echo) as server, connect(server.port) as client:
        assert client.ask("?").startswith("T")
        echo.kill()
        assert echo.wait() == -signal.SIGKILL
        assert client.ask("g").startswith("E") and client.ask(f"m{echo.mark},1").startswith("E")
        assert client.ask("vCont;c") == f"X09;process:{echo.pid:x}"


@pytest.mark.parametrize("packet", ["D", "vKill"])
def test_leaving_a_process_that_has_just_been_killed(echo, packet):
    with attached(echo) as server, connect(server.port) as client:
        assert client.ask("!") == "OK"
        echo.kill()
        echo.wait()
        assert client.ask(f"{packet};{echo.pid:x}") == "OK"
        assert client.ask("vRun;" + hex_text("/bin/true")).startswith("T") and client.ask("vCont;c").startswith("W00")


def test_reads_hide_traps_and_writes_keep_them(echo):
    with attached(echo) as server, connect(server.port) as client:
        original = client.ask(f"m{echo.mark},4")
        assert client.ask(f"Z0,{echo.mark},1") == "OK"
        assert client.ask(f"m{echo.mark},4") == original
        assert client.ask(f"x{echo.mark},4") == "b" + bytes.fromhex(original).decode("latin-1")
        assert client.ask(f"M{echo.mark},4:90909090") == "OK" and client.ask(f"m{echo.mark},4") == "90909090"
        assert client.ask(f"M{echo.mark},4:{original}") == "OK"
        print("hello", file=echo.stdin, flush=True)
        assert "swbreak" in client.ask("vCont;c")
        assert client.ask(f"Z0,{echo.mark},1;{NEVER}") == client.ask("D") == "OK"
    assert echo.stdout.readline() == "1 hello\n"


def test_attaching_after_the_leader_has_exited(spawn):
    program = fixed_program("scenes")
    target = spawn(program, "leader-exits")
    assert target.stdout.readline() == "alone\n"
    until(lambda: status_field(target.pid, "State") == "Z", "state Z")
    with attached(target) as server, connect(server.port) as client:
        thread = stopped_thread(client.ask("?"))
        assert client.ask("qfThreadInfo") == f"m{thread}" != f"mp{target.pid:x}.{target.pid:x}"
        assert client.ask(f"Z0,{symbol_address(program, 'mark'):x},1") == "OK"
        print(file=target.stdin, flush=True)
        assert stopped_thread(client.ask("vCont;c")) == thread
        assert client.ask(f"z0,{symbol_address(program, 'mark'):x},1") == "OK"
        assert client.ask("vCont;c") == f"W00;process:{target.pid:x}"
    assert target.wait() == 0


def test_attaching_to_a_process_that_keeps_calling_exec(spawn):
    """A seize waits for an exec, which waits for its tracer to collect the threads that it has killed."""
    target = spawn(fixed_program("scenes"), "keep-executing")
    with Server("--multi", "127.0.0.1:0") as server, connect(server.port) as client:
        for _ in range(60):
            assert client.ask(f"vAttach;{target.pid:x}").startswith("T00")
            assert status_field(target.pid, "TracerPid") == str(server.helpers()[0])
            assert client.ask(f"D;{target.pid:x}") == "OK"


def test_a_client_that_comes_straight_back_gets_its_program():
    """The server hears the old connection's last bytes, its end and the new connection all at once."""
    with Server("127.0.0.1:0", "/bin/true") as server:
        with connect(server.port) as client:
            thread = stopped_thread(client.ask("?"))
            server.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)
            client.socket.sendall(b"+")
        with Client(server.port) as client:
            client.send("qSupported:multiprocess+")
            server.process.send_signal(signal.SIGCONT)
            client.receive()
            assert client.ask("qC") == f"QC{thread}"


def test_reconnecting_keeps_a_launched_program():
    program = fixed_program("scenes")
    with Server("127.0.0.1:0", program, "report") as server:
        with connect(server.port) as client:
            assert client.ask(f"Z0,{symbol_address(program, 'mark'):x},1") == "OK"
            assert "swbreak" in client.ask("vCont;c")
            registers = client.ask("g")
        with connect(server.port) as client:
            assert client.ask("?").startswith("T05") and client.ask("g") == registers
            assert client.ask("vCont;c").startswith("W03")


def test_an_interrupt_is_shown_in_the_newest_process(echo):
    with Server("127.0.0.1:0", "sleep", "1000") as server, connect(server.port) as client:
        newest = stopped_thread(client.ask(f"vAttach;{echo.pid:x}"))
        client.send("vCont;c")
        client.socket.sendall(b"\x03")
        assert stopped_thread(client.receive()) == newest


def test_thread_events_and_options():
    with Server("127.0.0.1:0", fixed_program("scenes"), "threads") as server, connect(server.port) as client:
        leader = stopped_thread(client.ask("?"))
        assert client.ask(f"QThreadOptions;1:{leader}") == "OK"
        assert client.ask("vCont;c").startswith("T05clone:")
        assert client.ask("QThreadOptions;0") == client.ask("QThreadEvents:1") == "OK"
        created = client.ask("vCont;c")
        assert created.startswith("T05create:")
        assert client.ask(f"vCont;c:{stopped_thread(created)}") == f"w00;{stopped_thread(created)}"
        assert client.ask(f"vCont;c:{stopped_thread(created)}") == "N"


def test_malformed_packets_change_nothing(echo):
    packets = ["m", "mzz,1", "m1,", "M1000,2:00", "X1000,4:ab", "p", "pzz", "P0", "P0=00", "G00", "Z0", "Z0,1",
               f"Z0,{echo.mark},1;X9,00", f"Z2,{echo.watched},ffffffffffffffff", "vCont;", "vCont;q", "vCont;c:p",
               "Cxx", "Hgp", "Tp.", "D;zz", "vAttach;", "vRun;6", "QNonStop:2", "QPassSignals:x", "QCatchSyscalls:1;z"]
    with attached(echo) as server, connect(server.port) as client:
        for packet in packets:
            assert client.ask(packet).startswith("E.malformed"), packet
        for packet in ("", "vMustReplyEmpty", "MultiBreakpoint:0", "qTfSTM", "Z9,0,0"):
            assert client.ask(packet) == ""
        assert client.ask("m0,1") == "E.cannot read memory at 0x0"
        assert client.ask("vRun;" + hex_text("/no/such")) == "E.cannot execute /no/such: No such file or directory"
        assert client.ask(f"vAttach;{echo.pid:x}").startswith(f"E.cannot attach to process {echo.pid}: it is already")
        assert client.ask("D") == "OK"
    assert_answers(echo)


def complaint(*arguments):
    result = run(SERVER, *arguments, check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def test_what_cannot_be_debugged_gets_one_line(echo, tmp_path):
    assert "no such process" in complaint("--attach", "127.0.0.1:0", 2 ** 22 + 1)
    assert "No such file or directory" in complaint("127.0.0.1:0", tmp_path / "missing")
    (tmp_path / "text").touch()
    assert "Permission denied" in complaint("127.0.0.1:0", tmp_path / "text")
    with attached(echo) as server:
        assert f"already traced by process {server.process.pid}" in complaint("--attach", "127.0.0.1:0", echo.pid)
    assert_answers(echo)


@pytest.mark.parametrize("xml, is_default", [("", True), (";xmlRegisters=i386", False)])
def test_a_gdb_without_xml_gets_the_default_registers(xml, is_default):
    """It fetches the description too, and then expects the 560 bytes of its own layout for x86-64."""
    with Server("127.0.0.1:0", "/bin/true") as server, Client(server.port) as client:
        client.ask(f"qSupported:multiprocess+;qRelocInsn+{xml}")
        has_more = "org.gnu.gdb.i386.avx" in client.read_object("features", "target.xml")
        assert (len(client.ask("g")) == 2 * 560) == (is_default or not has_more)
