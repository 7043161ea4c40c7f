"""Past each of the server's limits the refusal is quick, under a cap on memory and time, and the server goes on."""
import contextlib
import sys
import zlib

import pytest

from support.caps import cap
from support.debugging import Client, Server, hex_text, symbol_address
from support.driving import NEVER, bytecode, connect, fixed_program
from support.tools import SERVER, require, run

pytestmark = pytest.mark.plain_build


@pytest.fixture
def server():
    with Server("127.0.0.1:0", fixed_program("scenes"), "report", preexec_fn=cap) as server:
        server.mark = f"{symbol_address(fixed_program('scenes'), 'mark'):x}"
        yield server


@pytest.fixture
def client(server):
    with connect(server.port) as client:
        yield client
        assert client.ask("qC").startswith("QC")


def test_a_packet_without_end(server, client):
    client.socket.sendall(b"$m")
    for _ in range(64):
        client.socket.sendall(b"0" * (1 << 20))
    assert client.ask("") == "" and "longer" not in server.output  # a new packet abandons it
    client.socket.sendall(b"$m" + b"0" * (5 << 20) + b"#00")
    assert client.receive() == "E.the packet is too long"
    server.expect("refused a packet that is longer than")


def test_clients_at_once(server):
    with contextlib.ExitStack() as clients:
        for _ in range(64):
            clients.enter_context(connect(server.port))
        with Client(server.port) as extra:
            assert extra.ask("qSupported") is None
        server.expect("too many clients")


def test_networks():
    result = run(SERVER, *["--allow=192.0.2.0/24"] * 33, "--multi", "127.0.0.1:0", check=False)
    assert result.returncode == 2 and "too many networks" in result.stderr


def test_open_files_leave_room_for_a_child():
    program = fixed_program("scenes")
    with Server("127.0.0.1:0", program, "children", prefix=(require("prlimit"), "--nofile=64")) as server, \
            connect(server.port) as client:
        replies = [client.ask(f"vFile:open:{hex_text('/dev/null')},0,0") for _ in range(64)]
        assert replies[0] == "F1" and replies[-1] == "F-1,18"
        assert client.ask(f"Z0,{symbol_address(program, 'mark'):x},1;{NEVER}") == "OK"
        assert client.ask("QPassSignals:14") == "OK" and client.ask("vCont;c").startswith("W00")
        server.expect("fork gave 500")


@pytest.mark.parametrize("code", ["210000", "2201210000"], ids=["steps", "stack"])
def test_a_condition_that_never_ends_counts_as_true(server, client, code):
    assert client.ask(f"Z0,{server.mark},1;{bytecode(code)}") == "OK"
    assert "swbreak" in client.ask("vCont;c")


def test_conditions_at_one_address(server, client):
    assert client.ask(f"Z0,{server.mark},1;{NEVER * 1024}") == "OK"
    assert client.ask(f"Z0,{server.mark},1;{NEVER * 1025}").startswith("E")


def test_a_read_of_all_memory_is_cut_short(server, client):
    assert 1 < len(client.ask(f"x{server.mark},ffffffffffff")) <= 1 + (4 << 20)


def test_debug_registers(server, client):
    replies = [client.ask(f"Z1,{0x10000 + 8 * slot:x},1") for slot in range(5)]
    assert replies == ["OK"] * 4 + ["E.there are not enough debug registers"]


def test_watchpoints(server, client):
    replies = [client.ask(f"Z2,{0x10000 + 8 * slot:x},8") for slot in range(4 + 1024 + 1)]
    assert set(replies[:-1]) == {"OK"} and replies[-1].endswith("there are too many watchpoints")
    assert client.ask(f"Z2,10000,{(256 << 20) + 1:x}").startswith("E.malformed")


def test_saved_register_states(server):
    with Client(server.port) as lldb:
        lldb.ask("QStartNoAckMode")
        replies = [lldb.ask("QSaveRegisterState") for _ in range(1025)]
    assert replies[-2] == "1024" and replies[-1].startswith("E")


def test_a_shell_command_that_prints_too_much(client):
    client.send(f"qPlatform_shell:{hex_text('yes | head -c 10000000')},0")
    assert len(client.receive().split(",", 3)[3]) == 2 << 20


@pytest.mark.parametrize("pattern", ["(((a{255}){255}){255}){255}", r"(.*)(.*)\1\2", "a?" * 100, "a" + "+" * 40])
def test_a_pattern_that_could_run_away(client, pattern):
    assert "the pattern is too complex" in client.ask(f"qfProcessInfo:name:{hex_text(pattern)};name_match:regex;")


def test_a_client_that_never_reads(server):
    """The replies that it asks for are more than the server's cap on memory."""
    with Client(server.port) as greedy:
        greedy.ask("QStartNoAckMode")
        file = greedy.ask(f"vFile:open:{hex_text('/dev/urandom')},0,0")[1:]
        for _ in range(1000):
            greedy.send(f"vFile:pread:{file},100000,0")
        with connect(server.port) as other:
            assert other.ask("vMustReplyEmpty") == ""
        assert len(server.requests("vFile:pread")) < 100
        assert greedy.receive().startswith("F100000;")


def test_a_search_or_checksum_of_vast_memory_is_bounded_and_holds_nobody_up(spawn):
    script = ("import ctypes, mmap; vast = mmap.mmap(-1, 1 << 36, mmap.MAP_PRIVATE | 0x4000); "
              "vast[9 << 20:(9 << 20) + 4] = b'mark'; "
              "print(ctypes.addressof(ctypes.c_char.from_buffer(vast)), flush=True); input()")
    target = spawn(sys.executable, "-c", script)
    start = int(target.stdout.readline())
    with Server("--attach", "127.0.0.1:0", target.pid) as server, Client(server.port) as client:
        client.ask("qSupported:error-message+")
        assert client.ask(f"qCRC:{start:x},1000000000") == "E.the limit is 1 GiB"
        assert client.ask(f"qSearch:memory:{start:x};1000000000;mark") == f"1,{start + (9 << 20):x}"
        # With its bits in the other order and no final complement, this is zlib's checksum.
        mirrored = bytes(int(f"{byte:08b}"[::-1], 2) for byte in b"mark")
        checksum = int(f"{zlib.crc32(bytes(9 << 20) + mirrored) ^ 0xffffffff:032b}"[::-1], 2)
        assert client.ask(f"qCRC:{start:x},{(9 << 20) + 4:x}") == f"C{checksum:08x}"
        client.send(f"qSearch:memory:{start:x};1000000000;absent")
        with Client(server.port) as other:
            assert other.ask("qSupported").startswith("PacketSize")
        assert server.replies("limit is 4 GiB") == []
