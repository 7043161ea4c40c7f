"""`unspool serve --core`: gdb and lldb see through it what gdb sees in the core itself."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.debugging import Client, Server, gdb, hex_text, lldb
from support.scenes import allow_cores, assert_refused, build_id, crash, gcore, require_core_files, waiting
from support.tools import ROOT, UNSPOOL, compile_program, require, run

DATA = "only in a file that is no ELF"
VECTOR_FLAGS = ("-mavx",) if " avx " in Path("/proc/cpuinfo").read_text() else ()


def library(name, cc="gcc"):
    return compile_program("programs/tls_library.c", cc=cc, name=f"lib{name}.so",
                           flags=("-g", "-shared", "-fPIC", f"-DNAME=in_{name}", f"-DSETTER=set_{name}"))


def scene(directory, *flags, cc="gcc"):
    """The command of a program whose files are all in `directory`."""
    (directory / "data").write_text(DATA)
    program = compile_program("programs/last_words.c", cc=cc, flags=("-O1", "-g", "-pthread", *flags))
    program, *libraries = (Path(shutil.copy(file, directory))
                           for file in (program, library("loaded", cc), library("apart", cc)))
    return [program, directory / "data", *libraries]


@pytest.fixture
def core(spawn, tmp_path):
    return crash(spawn, tmp_path, *scene(tmp_path, *VECTOR_FLAGS))


def serving(*arguments):
    return Server("127.0.0.1:0", *arguments, program=(UNSPOOL, "serve"))


def piped(core, *arguments):
    return f"target remote | {UNSPOOL} serve - --core {core} {' '.join(map(str, arguments))}"


def answers(opening, commands, **options):
    """What each command prints, less the ways in which gdb names threads and files by the kind of target."""
    marked = [word for command in commands for word in ("echo <next>\\n", command)]
    output = gdb(*opening, *marked, "echo <next>\\n", **options)
    output = re.sub(r"^Thread \d+ \(.*?(?:LWP |Thread \d+\.)(\d+).*\):$", r"Thread \1:", output, flags=re.M)
    output = re.sub(r"warning: GDB can't find the start.*\n(\n {4}GDB is unable(.*\n)+?heuristic-fence-post.*\n)?",
                    "", output)
    output = re.sub(r"^(warning: |Reading ).*\n|(?<= from )\S*/|target:", "", output, flags=re.M)
    output = re.sub(r"<error reading variable: Unable to access DWARF register.*?>", "<unavailable>", output)
    return dict(zip(commands, output.split("<next>\n")[1:]))


def registers(text):
    """gdb has a layout of its own for MIPS: lines of names, each above its values."""
    rows = re.findall(r"^ {5,}([a-z].*)\n(?: R\d+)? +(.*)$", text, re.M)
    pairs = [pair for names, values in rows for pair in zip(names.split(), values.split())]
    pairs = [({"sr": "status", "bad": "badvaddr"}.get(name, name), value) for name, value in pairs]
    return {name: value for name, value in pairs or re.findall(r"^(\w+) +(\S.*)$", text, re.M) if "unavl" not in value
            and "unavailable" not in value}


def assert_as_native(program, core, *arguments, sysroot="/", gdb="gdb", commands=()):
    commands = ("info all-registers", "thread apply all -ascending bt", "info auxv", "print constant",
                "print untouched[500000]", *commands)
    native = answers([f"core-file {core}"], commands, program=program, sysroot=sysroot, gdb=gdb)
    served = answers([piped(core, "--no-synthesis", *arguments)], commands, sysroot="target:", gdb=gdb)
    ours, theirs = (registers(each.pop("info all-registers")) for each in (served, native))
    assert len(theirs) > 15 and {name: (ours.get(name), value) for name, value in theirs.items()
                                 if ours.get(name) != value} == {}
    for command, text in native.items():
        assert served[command] == text
    assert "only in the program's file" in served["print constant"]
    return {**served, "registers": ours}


def thread_locals(core, *arguments, names=("in_program", "in_loaded"), **options):
    commands = [f"thread apply all print (int){name}" for name in names]
    found = answers([piped(core, *arguments)], commands, sysroot="target:", **options)
    return sorted(int(value) for text in found.values() for value in re.findall(r"= (-?\d+)$", text, re.M))


def test_a_core_from_the_kernel(core, tmp_path):
    served = assert_as_native(tmp_path / "last_words", core, commands=(
        "print $_siginfo", "print *mapped@29", "info sharedlibrary", "thread apply all -ascending print in_loaded"))
    assert "si_addr = 0x20" in served["print $_siginfo"] and DATA in served["print *mapped@29"]
    assert "libapart.so" in served["info sharedlibrary"]
    assert "v2_double = {0x4011000000000000" in served["registers"].get("xmm0", "v2_double = {0x4011000000000000")
    assert not VECTOR_FLAGS or "v8_int32 = {1, 2, 3, 4, 5, 6, 7, 8}" in gdb(piped(core), "print $ymm5")
    assert thread_locals(core) == [1, 2, 3, 101, 102, 103]


@pytest.mark.parametrize("cc", ["gcc", "i686-linux-gnu-gcc"])
def test_a_core_from_gcore(spawn, tmp_path, cc):
    flags = () if cc == "gcc" else ("-static", "-DSTATIC")
    command = scene(tmp_path, *flags, cc=cc)
    core = gcore(waiting(spawn, *command, "wait").pid, tmp_path)
    assert_as_native(command[0], core)
    assert thread_locals(core, names=["in_program"]) == [1, 2, 3]


@pytest.mark.cross
@pytest.mark.parametrize("qemu, triple", [
    ("aarch64", "aarch64-linux-gnu"), ("arm", "arm-linux-gnueabihf"), ("ppc64le", "powerpc64le-linux-gnu"),
    ("ppc", "powerpc-linux-gnu"), ("mips", "mips-linux-gnu"), ("mips64el", "mips64el-linux-gnuabi64"),
])
def test_a_core_from_qemu(tmp_path, qemu, triple):
    require_core_files()
    command, sysroot = scene(tmp_path, "-no-pie", cc=f"{triple}-gcc"), f"/usr/{triple}"
    run("sh", "-c", 'echo 0 >/proc/self/coredump_filter; exec "$@"', "sh", require(f"qemu-{qemu}"), "-L", sysroot,
        *command, cwd=tmp_path, preexec_fn=allow_cores, check=False)
    core, = tmp_path.glob("qemu_*.core")
    assert_as_native(command[0], core, "--sysroot", sysroot, sysroot=sysroot, gdb="gdb-multiarch")
    assert thread_locals(core, "--sysroot", sysroot, gdb="gdb-multiarch") == [1, 2, 3, 101, 102, 103]


def test_a_compressed_core_from_a_pipe_with_its_files_in_a_sysroot(core, tmp_path):
    root = tmp_path / "root" / tmp_path.relative_to("/")
    root.mkdir(parents=True)
    for name in ("last_words", "data", "libloaded.so", "libapart.so"):
        (tmp_path / name).rename(root / name)
    with subprocess.Popen([require("zstd"), "-c", core], stdout=subprocess.PIPE) as packer, \
            Server("127.0.0.1:0", "--core", "-", "--sysroot", tmp_path / "root", program=(UNSPOOL, "serve"),
                   stdin=packer.stdout) as server:
        output = gdb(f"target remote {server.address}", "bt", "print mapped", "print in_loaded", "info threads",
                     "info proc mappings", "monitor bt", f"source {ROOT}/scripts/unspool_gdb.py", "bt",
                     sysroot="target:")
        assert "SIGSEGV" in output and len(re.findall(r"#1 .* in main \(", output)) == 2
        assert f'"{DATA}"\n' in output and "= 101" in output and '"last_words"' in output
        assert re.search(rf"0x0 +r--p +{tmp_path}/data", output) and re.search(r"#1 +0x\w+  main\+", output)
        output = lldb("platform select remote-linux", f"platform connect connect://{server.address}", "bt",
                      "thread list", "p in_loaded", "p mapped", "register read xmm0 -f float64",
                      f"command script import {ROOT}/scripts/unspool_lldb.py", "unspool-bt")
    assert "SIGSEGV: address not mapped to object (fault address: 0x20)" in output and "thread #3" in output
    assert len(re.findall(r"#1:? .*main", output)) == 2 and "(int) 101" in output and DATA in output
    assert "{4.25 " in output


def test_a_core_refuses_to_run_or_change_and_is_still_there(core, tmp_path):
    with serving("--core", core) as server:
        for command, refusal in (("continue", "a core cannot run"), ("stepi", "a core cannot run"),
                                 ("set var untouched[0] = 1", "Cannot access memory"),
                                 ("print $rax = 1", "be changed")):
            output = gdb(f"target remote {server.address}", "break main", command, "bt", "kill")
            assert refusal in output and " in main (" in output
        output = lldb(f"target create {tmp_path}/last_words", f"gdb-remote {server.address}", "continue")
    assert re.search(r"a core cannot run\n.*resuming\n.*stopped\n.*SIGSEGV.*\n.*last_words`fault", output)


def test_only_the_cores_files_can_be_read_and_none_written(spawn, tmp_path):
    command = scene(tmp_path)
    debug = tmp_path / "symbols" / "last_words.debug"
    debug.parent.mkdir()
    run("objcopy", "--only-keep-debug", command[0], debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", command[0])
    core = crash(spawn, tmp_path, *command)
    shutil.copy(library("apart"), tmp_path / "libloaded.so")
    (tmp_path / "secret").write_text("secret")
    identity = build_id(command[0])
    with serving("--core", core, "--debug-dir", debug.parent) as server:
        assert "last_words.c:" in gdb(f"target remote {server.address}", "bt", sysroot="target:")
        with Client(server.port) as client:
            def opens(path, flags=0):
                return not client.ask(f"vFile:open:{hex_text(path)},{flags:x},1b6").startswith("F-1")

            assert opens(command[0]) and opens(tmp_path / "data") and opens(debug)
            assert not opens(command[0], 1) and not opens(tmp_path / "new", 0x601)
            for path in (tmp_path / "secret", core, tmp_path / "libloaded.so", "/bin/true", "/proc/self/environ",
                         f"{tmp_path}/data/../secret", f"{tmp_path}/secret/.build-id/{identity[:2]}/00.debug"):
                assert not opens(path)
                for question, answer in (("size", "F-1,2"), ("exists", "F,0"), ("MD5", "F,x")):
                    assert client.ask(f"vFile:{question}:{hex_text(path)}") == answer
            for packet in (f"vFile:unlink:{hex_text(core)}", f"qPlatform_shell:{hex_text('true')},1",
                           f"vRun;{hex_text('/bin/true')}"):
                assert client.ask(packet).startswith("E")
            for packet in (f"vAttach;{server.process.pid:x}", "qfProcessInfo", "qXfer:osdata:read::0,100"):
                assert client.ask(packet) == ""
    assert core.exists() and not (tmp_path / "new").exists()


def test_a_damaged_core_gets_the_messages_of_bt(core, tmp_path):
    assert_refused("serve", "-", "--core", __file__, saying="not a core: it is not an ELF file")
    assert_refused("serve", "-", "--core", "-", saying="standard input cannot bring both", status=2)
    assert_refused("serve", "--allow", "nonsense", ":0", "--core", core, saying="nonsense", status=2)
    core.write_bytes(core.read_bytes()[:64 << 10])
    with serving("--core", core) as server:
        server.expect(r"unspool: warning: .* is truncated: it has 65536 of")
        output = gdb(f"target remote {server.address}", "x/x $sp", "x/i $pc", program=tmp_path / "last_words")
    assert "Cannot access memory" in output and re.search(r"<fault\+\d+>:\s+v?movsd", output)
