"""libunspool inside other programs: what it exports, and unwinding the calling process."""
import re
import shutil

import pytest

from support.builds import build
from support.tools import BUILD, ROOT, compile_program, require, run
from truth.corpus import PORTS

pytestmark = pytest.mark.plain_build

ARCHIVE = "build/lib/libunspool.a"
CROSS_OPTIONS = ["--server-only", "--without-libelf", "CFLAGS=-O1"]
WRAP_ALLOCATORS = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc"
SELF_WALK = [WRAP_ALLOCATORS, "-Wl,--export-dynamic-symbol=_U_dyn_info_list_addr"]
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fomit-frame-pointer"]


def link(source, output, *flags, library=BUILD, cc="gcc"):
    """A program from this folder, with the static library of one build. Eager binding keeps ld.so out of handlers."""
    configuration = (library / "config.mk").read_text()
    libraries = " ".join(re.findall(r"^LIBS_(?!READLINE|EXPAT)\w+ := (.*)", configuration, re.M)).split()
    run(require(cc), "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/include", ROOT / "tests" / "library" / source, *flags,
        library / "lib" / "libunspool.a", *libraries, "-pthread", "-Wl,-z,now", "-o", output)
    return output


def plugin(*flags, cc="gcc"):
    return compile_program("library/plugin.c", flags=["-O2", "-shared", "-fPIC", *flags], cc=cc, name="plugin.so")


def defined_names(*arguments):
    return {line.split()[-1] for line in run("nm", "--defined-only", *arguments).stdout.splitlines() if " " in line}


def test_exports_are_exactly_what_the_headers_declare():
    headers = "".join(path.read_text() for path in (ROOT / "include").rglob("*.h"))
    declared = set(re.findall(r"^UNSPOOL_API[^;(]*\b(unspool_\w+)\(", headers, re.M))
    assert defined_names("-D", BUILD / "lib" / "libunspool.so") == declared
    in_archive = defined_names("-g", BUILD / "lib" / "libunspool.a")
    assert {name for name in in_archive if not name.startswith("unspool__")} == declared
    assert "[libunspool.so.0]" in run("readelf", "-d", BUILD / "lib" / "libunspool.so").stdout


def test_only_the_crash_handler_has_global_mutable_state():
    sections = re.findall(r"^(\.\S+) +(\d+)", run("size", "-A", BUILD / "lib" / "libunspool.a").stdout, re.M)
    assert len(sections) > 10
    mutable = [name for name, size in sections if re.match(r"\.(bss|data(?!\.rel\.ro))", name) and int(size)]
    assert mutable == [".bss.crash_state"]


@pytest.mark.parametrize("cc, standard", [("gcc", "c99"), ("clang", "c11"), ("g++", "c++11")])
def test_each_header_stands_alone(cc, standard):
    run(require(cc), f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only",
        "-Wno-unused-function", f"-I{ROOT}/include", "-x", standard.rstrip("0123456789"),
        *(ROOT / "include").rglob("*.h"))


@pytest.mark.parametrize("flags", [[], NO_TABLES, [*NO_TABLES, "-s"]], ids=["tables", "no tables", "stripped"])
def test_walking_the_calling_process(flags, tmp_path):
    program = link("self_walk.c", tmp_path / "self_walk", *SELF_WALK, *flags)
    assert run(program, plugin(*flags)).stdout.endswith("done\n")


def test_a_file_that_is_truncated_or_overwritten_never_faults_the_host(tmp_path):
    program = link("truncated_files.c", tmp_path / "truncated_files", "-g")
    for harm in "truncate", "overwrite":
        for sandbox in [], ["no-call"]:
            assert run(program, harm, *sandbox).stdout == "done\n"


@pytest.mark.parametrize("knows_first", ["known", "unknown"])
def test_a_library_that_takes_a_closed_ones_place_is_not_taken_for_it(tmp_path, knows_first):
    libraries = [plugin(f"-DROOM={room}") for room in (24, 88)]
    program = link("replaced_library.c", tmp_path / "replaced")
    assert run(program, knows_first, *libraries).stdout == "done\n"


def storm(program, samples, tmp_path):
    """The counts of samples, complete samples, nested samples and loads."""
    plugins = [shutil.copy(plugin(*flags), tmp_path / f"{index}.so") for index, flags in enumerate([[], NO_TABLES] * 4)]
    # ThreadSanitizer's fixed layout cannot live with the widest address randomisation.
    result = run("setarch", "-R", program, samples, *plugins)
    assert result.stderr == ""
    return [int(number) for number in re.findall(r"\d+", result.stdout)]


def test_nested_signals_on_threads_busy_in_malloc_and_dlopen(tmp_path):
    samples, complete, nested, loads = storm(link("signal_storm.c", tmp_path / "storm"), 10000, tmp_path)
    assert nested >= 100 and loads >= 100
    assert complete > 0.9 * samples


def test_the_same_under_thread_sanitizer(tmp_path):
    options = ["--without-libdwarf", "CFLAGS=-O1 -fsanitize=thread"]
    port = re.search(r"^HOST_PORT := (.*)", (BUILD / "config.mk").read_text(), re.M)[1]
    library = build("thread-sanitizer", options, f"PORTS={port} {'arm' * (port == 'aarch64')}", ARCHIVE)
    program = link("signal_storm.c", tmp_path / "storm", "-g", "-fsanitize=thread", library=library)
    assert storm(program, 500, tmp_path)[2] >= 5


def test_any_one_allocation_may_fail(tmp_path):
    wraps = WRAP_ALLOCATORS + ",--wrap=aligned_alloc,--wrap=strdup,--wrap=strndup"
    program = link("failing_allocator.c", tmp_path / "failing", wraps, "-fsanitize=leak")
    assert int(run("setarch", "-R", program).stdout) > 100


def test_a_reader_may_stop_anywhere_in_a_registration(tmp_path):
    run(link("jit_halfway.c", tmp_path / "halfway"))


@pytest.mark.cross
@pytest.mark.parametrize("triple, emulator", [
    pytest.param(*port, marks=[] if cpu in ("aarch64", "arm", "mips", "ppc64le") else [pytest.mark.full])
    for cpu, port in {**PORTS, "i386": ("i686-linux-gnu", "qemu-i386")}.items()])
def test_every_port(triple, emulator, tmp_path):
    cc = require(f"{triple}-gcc")
    library = build(f"library-{triple}", [f"--host={triple}", *CROSS_OPTIONS], ARCHIVE)
    for flags in [], NO_TABLES:
        program = link("self_walk.c", tmp_path / "self_walk", *SELF_WALK, *flags, library=library, cc=cc)
        # Without the path, an i386 program would mix this loader with the host's own 32-bit libc.
        options = ["-E", f"LD_LIBRARY_PATH=/usr/{triple}/lib"]
        output = run(require(emulator), "-L", f"/usr/{triple}", *options, program, plugin(*flags, cc=cc)).stdout
        assert output.endswith("done\n")


@pytest.mark.cross
def test_aarch64_frames_with_scalable_vectors_and_signed_returns(tmp_path):
    cc = require("aarch64-linux-gnu-gcc")
    library = build("library-aarch64-linux-gnu", ["--host=aarch64-linux-gnu", *CROSS_OPTIONS], ARCHIVE)
    program = link("scalable_frame.c", tmp_path / "program", "-static", "-march=armv8.3-a+sve", "-fomit-frame-pointer",
                   "-mbranch-protection=pac-ret", "-Wl,--eh-frame-hdr", library=library, cc=cc)
    assert run(require("qemu-aarch64"), "-cpu", "max,pauth-impdef=on,sve512=on", program).stdout == "done\n"
