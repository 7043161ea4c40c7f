"""Host I/O."""
import hashlib
import os
import random
import struct

import pytest

from support.debugging import Client, Server, gdb, hex_text
from support.tools import SEED, require


@pytest.fixture
def client():
    with Server("--multi", "127.0.0.1:0") as server, Client(server.port) as client:
        yield client


def attachment(reply):
    size, _, data = reply.partition(";")
    assert int(size[1:], 16) == len(data)
    return data.encode("latin-1")


def test_gdb_puts_gets_and_deletes(tmp_path):
    content = random.Random(SEED).randbytes(1_500_000) + b"$#}*\0" * 1000
    (tmp_path / "source").write_bytes(content)
    remote = tmp_path / "far ä"
    with Server("--multi", "127.0.0.1:0") as server:
        output = gdb(f"target extended-remote {server.address}", f'remote put {tmp_path}/source "{remote}"',
                     f'remote get "{remote}" {tmp_path}/copy', f'remote delete "{remote}"', f'remote delete "{remote}"')
    assert (tmp_path / "copy").read_bytes() == content
    assert not remote.exists() and output.count("No such file") == 1


def test_status_and_links(client, tmp_path):
    (tmp_path / "file").write_bytes(b"12345")
    (tmp_path / "link").symlink_to("file")
    link = hex_text(tmp_path / "link")
    for packet, status in (("stat", (tmp_path / "link").stat()), ("lstat", (tmp_path / "link").lstat())):
        fields = struct.unpack(">7I3Q3I", attachment(client.ask(f"vFile:{packet}:{link}")))
        assert (fields[2], fields[7], fields[11]) == (status.st_mode, status.st_size, int(status.st_mtime))
    assert attachment(client.ask(f"vFile:readlink:{link}")) == b"file"
    assert client.ask(f"vFile:readlink:{hex_text(tmp_path)}") == "F-1,16"
    assert client.ask(f"vFile:size:{link}") == "F5"
    assert client.ask(f"vFile:open:{hex_text('x' * 5000)},0,0") == "F-1,5b"


def test_digests_at_every_padding(client, tmp_path):
    for size in (0, 55, 56, 63, 64, 16384, 100_001):
        content = random.Random(SEED).randbytes(size)
        (tmp_path / "file").write_bytes(content)
        low, high = struct.unpack("<QQ", hashlib.md5(content).digest())
        assert client.ask(f"vFile:MD5:{hex_text(tmp_path / 'file')}") == f"F,{low:016x}{high:016x}"


def test_a_client_reaches_only_its_own_descriptors(client, tmp_path):
    for fd in range(12):
        assert client.ask(f"vFile:close:{fd:x}") == "F-1,9"
        assert client.ask(f"vFile:pwrite:{fd:x},0,x") == "F-1,9"


def test_a_fifo_does_not_block_the_server(client, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    fd = client.ask(f"vFile:open:{hex_text(tmp_path / 'fifo')},0,0")[1:]
    assert client.ask(f"vFile:pread:{fd},10,0") == "F-1,1d"
    assert client.ask(f"vFile:MD5:{hex_text(tmp_path / 'fifo')}") == "F,x"


@pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="needs root")
def test_setfs_sees_into_a_container(client, spawn, tmp_path):
    script = 'mount -t tmpfs none "$0" && echo inside >"$0/file" && ln -s "$0/file" "$0/link"; echo $?; exec cat'
    container = spawn(require("unshare"), "--mount", "sh", "-c", script, tmp_path)
    assert container.stdout.readline() == "0\n"
    (tmp_path / "file").write_text("outside")
    assert client.ask(f"vFile:setfs:{container.pid:x}") == "F0"
    fd = client.ask(f"vFile:open:{hex_text(tmp_path / 'link')},0,0")[1:]
    assert attachment(client.ask(f"vFile:pread:{fd},100,0")) == b"inside\n"
    assert attachment(client.ask(f"vFile:pread:{fd},100,7")) == b""
    assert client.ask(f"vFile:unlink:{hex_text(tmp_path / 'file')}") == "F0"
    assert client.ask("vFile:setfs:0") == "F0"
    assert client.ask(f"vFile:size:{hex_text(tmp_path / 'file')}") == "F7"
