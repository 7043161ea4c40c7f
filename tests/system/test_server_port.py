"""How the server is started, and who gets in. Everything runs on loopback or in network namespaces of its own."""
import os
import re
import signal
import socket
import stat
import subprocess
import sys

import pytest

from support.debugging import TIMEOUT, Client, Server, frame, gdb, hex_text
from support.tools import SERVER, compile_program, require, run

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="needs root")

# Prints whether the server answered.
PROBE = """
import socket, sys
peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
try:
    peer.sendall(b"+$qSupported#37")
    print("served" if peer.recv(100) else "refused")
except ConnectionError:
    print("refused")
"""


def probe(host, port, *prefix, **options):
    return run(*prefix, sys.executable, "-c", PROBE, host, port, cwd="/", **options).stdout.strip()


def environment_with(**settings):
    """Whoever runs the tests may have come by ssh."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("SSH_CONNECTION", "UNSPOOL_ALLOW")}
    return {**inherited, **settings}


@pytest.fixture
def workshop():
    return compile_program("programs/workshop.c", flags=("-O2", "-g", "-pthread"))


@pytest.mark.parametrize("arguments, cause", [
    ([], "no address"),
    (["--frobnicate", "127.0.0.1:0"], "unknown option: --frobnicate"),
    (["127.0.0.1:99999", "true"], "port up to 65535"),
    (["127.0.0.1:0"], "nothing to debug"),
    (["--attach", "127.0.0.1:0", "twelve"], "not a process id: twelve"),
    (["--wrapper", "env", "127.0.0.1:0", "true"], "--wrapper needs"),
    (["--allow", "192.0.2.0/33", "--multi", "127.0.0.1:0"], "a network such as"),
    (["--allow", "laptop", "--multi", "127.0.0.1:0"], "not an address"),
    (["--allow=", "--multi", "127.0.0.1:0"], "needs an address"),
    (["--disable-packet=zz", "--multi", "127.0.0.1:0"], "can be disabled"),
    (["--multi", "--baud"], "needs a value"),
    (["--multi", "/dev/null"], "not a serial line"),
    (["--multi", "--fd", "200"], "descriptor 200"),
    (["--read-only", "127.0.0.1:0", "true"], "runs no program"),
    (["127.0.0.1:0", "/no/such\nprogram"], "No such file"),
])
def test_a_bad_command_line_gets_one_line(arguments, cause):
    result = run(SERVER, "--no-startup-with-shell", *arguments, check=False)
    assert result.returncode in (1, 2)
    assert cause in result.stderr and result.stderr.count("\n") == 1


def test_a_port_in_use_starts_no_program(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run(SERVER, f"127.0.0.1:{taken.getsockname()[1]}", "/bin/true", check=False)
    assert result.returncode == 1
    assert "in use" in result.stderr and result.stderr.count("\n") == 1


def test_only_the_given_address_is_bound():
    with Server("--multi", "127.0.0.1:0") as server:
        listening = run(require("ss"), "-Hltnp").stdout.splitlines()
        assert [line.split()[3] for line in listening if f"pid={server.process.pid}," in line] == [server.address]
        assert "authentication" not in server.output


@needs_root
@pytest.mark.parametrize("flags, remark", [([], "Only this machine is admitted"),
                                           (["--allow", "any"], "no authentication")])
def test_every_interface_says_who_is_admitted(flags, remark):
    with Server("--multi", *flags, ":0", prefix=(require("unshare"), "--net"), env=environment_with()) as server:
        assert remark in server.output


def test_a_bad_list_in_the_environment_is_named():
    result = run(SERVER, "--multi", "127.0.0.1:0", env=environment_with(UNSPOOL_ALLOW="192.0.2.1,x"), check=False)
    assert result.returncode == 1 and "UNSPOOL_ALLOW: not an address" in result.stderr


@needs_root
@pytest.mark.parametrize("flags, environment, outcome", [
    ([], {}, "refused"), (["--allow-any-user"], {}, "served"), ([], {"SUDO_UID": str(NOBODY)}, "served"),
    (["--allow", "127.0.0.0/8"], {"SUDO_UID": "1"}, "refused"),
])
def test_other_users_on_loopback(flags, environment, outcome):
    with Server("--multi", *flags, "127.0.0.1:0", env={**os.environ, "SUDO_UID": "0", **environment}) as server:
        assert probe("127.0.0.1", server.port, user=NOBODY) == outcome
        assert probe("127.0.0.1", server.port) == "served"


@needs_root
def test_a_user_who_sends_and_closes_is_not_taken_for_root(tmp_path):
    """The kernel lists a closed socket as root's."""
    victim = tmp_path / "victim"
    victim.touch()
    request = frame(f"vFile:unlink:{hex_text(victim)}".encode())
    with Server("--multi", "127.0.0.1:0") as server:
        server.process.send_signal(signal.SIGSTOP)
        run(sys.executable, "-c", f"import socket; socket.create_connection(('127.0.0.1', {server.port}))"
            f".sendall({request!r})", user=NOBODY, cwd="/")
        server.process.send_signal(signal.SIGCONT)
        server.expect("refused")
    assert victim.exists()


def join_networks(server, other):
    """Gives the prefix that runs a command on the other machine, which is 192.0.2.2 and 2001:db8::2."""
    here, there = ((require("nsenter"), f"--net=/proc/{pid}/ns/net") for pid in (server.process.pid, other.pid))
    run(*here, require("ip"), "link", "add", "link0", "type", "veth", "peer", "name", "link0", "netns", other.pid)
    for side, host in ((here, 1), (there, 2)):
        run(*side, "ip", "-batch", "-", input=f"address add 192.0.2.{host}/24 dev link0\n"
            f"address add 2001:db8::{host}/64 dev link0 nodad\nlink set link0 up\n")
    return there


@needs_root
@pytest.mark.parametrize("flags, environment, admitted", [
    ([], {}, []),
    (["--allow-any-user"], {"UNSPOOL_ALLOW": ""}, []),
    (["--allow", "192.0.2.2"], {}, ["192.0.2.2"]),
    (["--allow", "192.0.2.4/30", "--allow", "::/0"], {}, ["2001:db8::2"]),
    (["--allow", "any"], {}, ["192.0.2.2", "2001:db8::2"]),
    ([], {"UNSPOOL_ALLOW": " 198.51.100.1, 192.0.2.0/30\r"}, ["192.0.2.2"]),
    (["--allow", "2001:db8::2"], {"SSH_CONNECTION": "192.0.2.2 50000 192.0.2.1 22"}, ["192.0.2.2", "2001:db8::2"]),
    ([], {"SSH_CONNECTION": "2001:db8::2%link0 50000 192.0.2.2 22"}, ["2001:db8::2"]),
    ([], {"SSH_CONNECTION": "UNKNOWN 65535 UNKNOWN 65535"}, []),
])
def test_another_machine_is_admitted_only_if_named(spawn, flags, environment, admitted):
    unshare = require("unshare")
    other = spawn(unshare, "--net", "sh", "-c", "echo ready; exec cat")
    other.stdout.readline()
    with Server("--multi", *flags, ":0", prefix=(unshare, "--net"), env=environment_with(**environment)) as server:
        there = join_networks(server, other)
        for ours, theirs in (("192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2")):
            assert probe(ours, server.port, *there) == ("served" if theirs in admitted else "refused")
            if theirs not in admitted:
                server.expect(rf"refused host {theirs}, port \d+: .*; --allow {theirs} admits it")


def test_a_unix_socket_is_private_and_is_removed(tmp_path, workshop):
    path = tmp_path / "sock ét"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    with Server(f"unix:{path}", workshop, "quit", umask=0):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert "in use" in run(SERVER, "--multi", f"unix:{path}", check=False).stderr
        assert "exited with code 06" in gdb(f"target remote {path}", "continue", program=workshop)
    assert not path.exists()


def test_strangers_neither_use_up_once_nor_block_the_client(tmp_path, workshop):
    victim = tmp_path / "victim"
    victim.touch()
    web_request = b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n" + frame(f"vFile:unlink:{hex_text(victim)}".encode())
    with Server("--once", "127.0.0.1:0", workshop, "quit") as server:
        for opening in (web_request, b"\x16\x03\x01\x02", b"$qSupported#00", b"+" * 5000):
            with Client(server.port) as stranger:
                stranger.socket.sendall(opening)
                assert stranger.receive() is None
        socket.create_connection(("127.0.0.1", server.port)).close()
        silent = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(70)]
        silent[-1].sendall(b"+$qSupp")
        assert "exited with code 06" in gdb(f"target remote {server.address}", "continue", program=workshop)
        assert server.process.wait(TIMEOUT) == 0
    assert victim.exists()


def test_once_admits_no_second_client():
    with Server("--once", "--multi", "127.0.0.1:0") as server, Client(server.port) as first:
        assert first.ask("qSupported").startswith("PacketSize")
        with Client(server.port) as second:
            assert second.ask("qSupported") is None
        assert first.ask("!") == "OK"


@needs_root
@pytest.mark.parametrize("address, served", [("[::1]:0", ["::1"]), ("localhost:0", ["127.0.0.1", "::1"]),
                                             ("tcp4:localhost:0", ["127.0.0.1"])])
def test_address_families(address, served):
    isolated = (require("unshare"), "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
    with Server("--multi", address, prefix=isolated) as server:
        inside = (require("nsenter"), f"--net=/proc/{server.process.pid}/ns/net")
        assert len(run(*inside, "ss", "-Hltn").stdout.splitlines()) == len(served)
        assert all(probe(host, server.port, *inside) == "served" for host in served)


def test_read_only_allows_looking_and_nothing_else(spawn, tmp_path, workshop):
    program = spawn(workshop, "spin")
    program.stdout.readline()
    path = hex_text(tmp_path / "new")
    with Server("--read-only", "--multi", "--attach", "127.0.0.1:0", program.pid) as server:
        output = gdb(f"target extended-remote {server.address}", "print exit_code", "monitor bt all",
                     "set var exit_code = 9", "print exit_code", "disconnect", program=workshop)
        assert "$1 = 1" in output and "$2 = 1" in output and output.count("idle+") == 6
        with Client(server.port) as client:
            assert client.ask("?").startswith("T")
            for packet in ("P0=0000000000000000", "Z0,1000,1", "Z2,1000,1", "vCont;C09", "C09", "vCont;c",
                           f"vKill;{program.pid:x}", f"vRun;{hex_text('/bin/true')}", "qXfer:siginfo:write::0:a",
                           f"vFile:unlink:{path}", f"qPlatform_mkdir:1ff,{path}", f"vFile:symlink:{path},{path}",
                           f"qPlatform_shell:{hex_text('true')},a", f"qPlatform_chmod:1ff,{hex_text(tmp_path)}"):
                assert client.ask(packet).startswith("E"), packet
            for flags in (1, 2, 0x200, 0x400):
                assert client.ask(f"vFile:open:{path},{flags:x},1ff") == "F-1,1e"
            assert "read-only" in bytes.fromhex(client.ask(f"qRcmd,{hex_text('set debug-file x')}")[1:]).decode()
    assert program.poll() is None and not list(tmp_path.iterdir())


def test_the_program_inherits_nothing_of_the_server():
    # The shell blocks every signal while it forks, so grep takes its place and reads its own status.
    report = "ls /proc/$$/fd; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"
    with Server("127.0.0.1:0", "/bin/sh", "-c", report) as server, Client(server.port) as client:
        client.ask("QPassSignals:14")
        assert client.ask("c").startswith("W00")
        server.expect("SigIgn.*\n")
    assert run("/bin/sh", "-c", report).stdout in server.output


def test_the_shell_expands_arguments_only_when_asked():
    for flags, expected in (([], "$((6*7))"), (["--no-escape-args", "--debug-format=timestamp,none"], "42")):
        with Server(*flags, "127.0.0.1:0", "/bin/echo", "got", "$((6*7))") as server, Client(server.port) as client:
            assert client.ask("c").startswith("W00")
            assert server.expect("got (.*)")[1] == expected


def test_standard_input_is_left_blocking():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.shutdown(socket.SHUT_WR)
        run(SERVER, "--multi", "-", stdin=theirs)
        assert os.get_blocking(theirs.fileno())


@needs_root
@pytest.mark.plain_build
@pytest.mark.parametrize("cause", ["another user", "Yama"])
def test_a_refused_attach_names_its_cause(spawn, cause):
    """This kernel need not have Yama. The setting is a private file, and a change of group draws the refusal."""
    target = spawn("cat", user=NOBODY if cause == "Yama" else 0, group=0)
    script = ('umask 022; here=/proc/sys/kernel; mount -t tmpfs none $here && mkdir $here/yama && '
              'echo 1 >$here/yama/ptrace_scope && install "$0" $here/server && '
              f'exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups $here/server "$@"')
    result = run(require("unshare"), "--mount", "sh", "-c", script, SERVER, "--attach", "-", target.pid, check=False)
    assert result.returncode == 1 and cause in result.stderr and result.stderr.count("\n") == 1, result.stderr


@needs_root
@pytest.mark.plain_build
def test_a_process_that_only_proc_can_see(spawn):
    result = run(require("unshare"), "--pid", "--fork", SERVER, "--attach", "-", spawn("cat").pid, check=False)
    assert result.returncode == 1 and "no such process" in result.stderr


def test_an_inherited_descriptor_is_the_link(workshop):
    ours, theirs = socket.socketpair()
    arguments = (f"--fd={theirs.fileno()}", "--native-regs", "--setsid")
    with Server(*arguments, mode=["gdbserver"], pass_fds=[theirs.fileno()]) as server:
        theirs.close()
        with Client(ours) as client:
            assert client.ask(f"vRun;{hex_text(workshop)};{hex_text('quit')}").startswith("T")
            assert client.ask("c").startswith("W06")
        assert server.process.wait(TIMEOUT) == 0


def test_reverse_connect_calls_the_client(workshop):
    with socket.create_server(("127.0.0.1", 0)) as waiting:
        address = f"127.0.0.1:{waiting.getsockname()[1]}"
        with Server("--reverse-connect", address, "--", workshop, "quit", mode=["g"]):
            with Client(waiting.accept()[0]) as client:
                assert client.ask("c").startswith("W06")


def test_the_port_is_reported_to_a_file_and_a_pipe(tmp_path):
    ours, theirs = os.pipe()
    with Server("--listen", "127.0.0.1:0", "--port-file", tmp_path / "port", "--pipe", theirs, mode=["platform"],
                pass_fds=[theirs], stdin=subprocess.DEVNULL) as server:
        assert (tmp_path / "port").read_text() == str(server.port)
        assert os.read(ours, 100) == b"%d\0" % server.port
    os.close(ours)
    os.close(theirs)


def test_the_command_line_can_be_repeated_as_one_string():
    """gdb 18 reads it at the start, and sends it with each `run`, with or without a shell."""
    words = ["[%s]", "one", "two words", "", "it's", "$HOME", "a=b", "C:\\dir", "line\nbreak"]
    shown = "".join(f"[{word}]" for word in words[1:])
    with Server("--multi", "127.0.0.1:0") as server, Client(server.port) as client:
        assert client.ask("qExecAndArgs") == "U"
    with Server("--multi", "127.0.0.1:0", "/usr/bin/printf", *words) as server, Client(server.port) as client:
        client.ask("qSupported:vContSupported+;single-inf-arg+")
        kind, program, arguments, _ = client.ask("qExecAndArgs").split(";")
        assert (kind, program) == ("S", hex_text("/usr/bin/printf")) and client.ask("c").startswith("W00")
        for shell in (1, 0):
            assert client.ask(f"QStartupWithShell:{shell}") == "OK"
            again = arguments + hex_text(' "a\\b\\"\\$" c\\ d')
            assert client.ask(f"vRun;{program};{again}").startswith("T") and client.ask("c").startswith("W00")
            assert client.ask("qExecAndArgs").startswith("S;")
    server.expect("(?s)" + re.escape(shown) + 2 * (".*" + re.escape(shown + '[a\\b"$][c d]')))
