"""Names, lines and inlined calls, from each compiler, each form of DWARF and each place that a debug file can be."""
import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest

from support.scenes import (SOURCES, assert_lines, assert_whole, build_id, crash, holds_run, line_of, places,
                            scenes, until, waiting)
from support.tools import ROOT, SEED, UNSPOOL, backtrace, compile_program, functions, require, run

SCENES = ROOT / "tests/programs/scenes"


@pytest.fixture
def look(spawn):
    return lambda program, *options, **more: backtrace(*options, waiting(spawn, program, "read").pid, **more)


def build_in(directory, *flags, cc="gcc", name="scenes"):
    """For builds that leave files beside their objects."""
    run(require(cc), "-O2", "-g", *flags, "-c", *(ROOT / "tests" / source for source in SOURCES), cwd=directory)
    run(cc, "-pthread", "scenes.o", "library.o", "-o", name, cwd=directory)
    return directory / name


def separate(program, directory, debug_file, link=False):
    """A stripped copy of the program, with its debug information moved to `debug_file`."""
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug_file}"] if link else []), program,
        directory / "stripped")
    return directory / "stripped"


def by_build_id(directory, program):
    return directory / ".build-id" / build_id(program)[:2] / f"{build_id(program)[2:]}.debug"


@pytest.mark.parametrize("cc, flags", [
    ("gcc", "-g"), ("gcc", "-gdwarf-2"), ("gcc", "-gdwarf-3"), ("gcc", "-gdwarf-4"), ("gcc", "-g -gdwarf64"),
    ("gcc", "-g -flto"), ("gcc", "-g -gz=zlib-gnu"), ("gcc", "-g -no-pie -ffunction-sections -Wl,--gc-sections"),
    ("clang", "-g"), ("clang", "-gdwarf-2"), ("clang", "-gdwarf-4"), ("clang", "-g -ffunction-sections"),
    ("clang", "-gline-tables-only"),
])
def test_c(look, cc, flags):
    assert_lines(look(scenes(*flags.split(), cc=cc)))


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_compressed_sections(look, tmp_path, method):
    run("objcopy", f"--compress-debug-sections={method}", scenes(), tmp_path / "packed")
    assert_lines(look(tmp_path / "packed"))


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_cxx(look, cc):
    thread = look(compile_program("programs/scenes/nested.cc", cc=cc))["threads"][0]
    expected = [(r"shop::await_input\(int\)", "await_input"), (r"shop::\(anonymous namespace\)::Clerk::serve", "serve"),
                (r"shop::Till<long.*>::ring.*operator\(\)", "lambda"), (r"void shop::guarded<.*", "guarded"),
                (r"shop::Till<long>::ring\(long\)", "ring"), (r"shop::open\(long\)", "open"), ("main", "main")]
    ours = [place for place in places(thread) if place[1] == "nested.cc"]
    assert [line for _, _, line in ours] == [line_of(mark, "nested.cc")[1] for _, mark in expected]
    assert all(re.match(pattern, name) for (pattern, _), (name, _, _) in zip(expected, ours)), ours
    assert thread["end"] == "outermost"


@pytest.mark.plain_build
@pytest.mark.parametrize("mangling", [(), ("-Csymbol-mangling-version=v0",)], ids=["legacy", "v0"])
def test_rust(spawn, mangling):
    program = compile_program("programs/scenes/nested.rs", cc="rustc", flags=("-O", "-g", *mangling))
    process = waiting(spawn, program)
    ours = [place for place in places(backtrace(process.pid)["threads"][0]) if place[1] == "nested.rs"]
    assert [line for _, _, line in ours] == [line_of(mark, "nested.rs")[1]
                                             for mark in ("await_input", "ring", "serve", "main")]
    serve = f"<nested::shop::Till<{'u8' if mangling else 'T'}> as nested::shop::Serve>::serve"
    assert [name for name, _, _ in ours] == ["nested::shop::await_input", "nested::shop::ring", serve, "nested::main"]
    assert holds_run(functions(backtrace("--no-source", process.pid)["threads"][0]),
                     ["nested::shop::await_input", serve, "nested::main"])


@pytest.mark.plain_build
def test_go(spawn, tmp_path):
    run(require("go"), "build", "-o", tmp_path / "nested", SCENES / "nested.go",
        env={**os.environ, "GOCACHE": str(tmp_path / "cache"), "GOPROXY": "off", "CGO_ENABLED": "0"})
    process = waiting(spawn, tmp_path / "nested")
    expected = [(f"main.{name}", *line_of(name, "nested.go")) for name in ("awaitInput", "ring", "main")]
    assert any(holds_run(places(thread), expected) for thread in backtrace(process.pid)["threads"])


def test_python_with_dwarf_and_stripped(spawn, tmp_path):
    python = os.path.realpath("/usr/bin/python3")
    require(by_build_id(Path("/usr/lib/debug"), python))
    run("objcopy", "-R", ".gnu_debuglink", "-R", ".note.gnu.build-id", python, tmp_path / "python3")
    script = "sorted([0], key=lambda _: [print('ready', flush=True), input()])"
    full, bare = (backtrace(waiting(spawn, program, "-c", script).pid)["threads"][0]
                  for program in (python, tmp_path / "python3"))
    assert (full["end"], bare["end"]) == ("outermost", "outermost")
    assert {("list_sort_impl", "listobject.c"), ("builtin_sorted", "bltinmodule.c"), ("pymain_run_command", "main.c")} \
        <= {place[:2] for place in places(full)}
    assert [frame["offset"] for frame in full["frames"] if not frame["inlined"]] == \
        [frame["offset"] for frame in bare["frames"] if not frame["inlined"]]
    assert None in functions(bare) and "Py_BytesMain" in functions(bare)


def test_an_address_past_a_symbols_end_has_no_name(look, tmp_path):
    run("strip", scenes("-rdynamic"), "-o", tmp_path / "exports")
    assert holds_run(functions(look(tmp_path / "exports")["threads"][0]), [None, None, None, "library_entry", "main"])


def test_mini_debug_info(look, tmp_path):
    run("objcopy", "--only-keep-debug", scenes(), tmp_path / "mini")
    run("objcopy", "--strip-debug", tmp_path / "mini")
    run(require("xz"), tmp_path / "mini")
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", scenes(), tmp_path / "stripped")
    assert_whole(look(tmp_path / "stripped")["threads"][0], "await_input")


def test_a_build_id_directory(look, tmp_path):
    program = separate(scenes(), tmp_path, by_build_id(tmp_path / "debug", scenes()))
    assert "perform" not in functions(look(program)["threads"][0])
    assert_lines(look(program, "--debug-dir", tmp_path / "empty", "--debug-dir", tmp_path / "debug"))


@pytest.mark.parametrize("identity", ["-Wl,--build-id", "-Wl,--build-id=none"], ids=["build-id", "crc"])
@pytest.mark.parametrize("place", ["info.dbg", ".debug/info.dbg"])
def test_debuglink(look, tmp_path, identity, place):
    program = separate(scenes("-g", identity), tmp_path, tmp_path / place, link=True)
    assert_lines(look(program))

    run("objcopy", "--only-keep-debug", scenes("-g", identity, "-DOTHER_BUILD"), tmp_path / place)
    trace = look(program)
    assert not any("impostor" in (name or "") or name == "main" for name in functions(trace["threads"][0]))
    assert len(trace["warnings"]) == 1 and "info.dbg does not match" in trace["warnings"][0]


def test_debug_frame_in_a_separate_file(look, tmp_path):
    program = separate(scenes("-g", "-fno-asynchronous-unwind-tables"), tmp_path, tmp_path / "info", link=True)
    assert_whole(look(program, "--methods", "cfi")["threads"][0], "await_input")


@pytest.mark.parametrize("form", [(), ("--dwarf-5",)], ids=["gnu", "dwarf-5"])
def test_dwz(look, tmp_path, form):
    for name in ("one", "two"):
        shutil.copy(scenes(), tmp_path / name)
    (tmp_path / "shared").mkdir()
    run(require("dwz"), *form, "-m", "shared/common", "-M", "shared/common", "one", "two", cwd=tmp_path)
    assert_lines(look(tmp_path / "one"))

    (tmp_path / "shared/common").unlink()
    trace = look(tmp_path / "one")
    assert_whole(trace["threads"][0], "await_input")
    assert "shared/common was not found" in trace["warnings"][0]


@pytest.mark.parametrize("cc, version, packer", [("gcc", 5, None), ("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp"),
                                                 ("clang", 4, "llvm-dwp")])
def test_split_dwarf(look, tmp_path, cc, version, packer):
    program = build_in(tmp_path, "-gsplit-dwarf", "-fdebug-types-section", f"-gdwarf-{version}", cc=cc)
    assert_lines(look(program))
    if packer:
        run(require(packer), "scenes.dwo", "library.dwo", "-o", "scenes.dwp", cwd=tmp_path)
    for unit in tmp_path.glob("*.dwo"):
        unit.unlink()
    if packer:
        assert_lines(look(program))
        (tmp_path / "scenes.dwp").unlink()

    build_in(tmp_path, "-gsplit-dwarf", f"-gdwarf-{version}", "-DOTHER_BUILD", cc=cc, name="other")
    trace = look(program)
    assert ("main", *line_of("main")) in places(trace["threads"][0]) and "impostor" not in json.dumps(trace)
    assert any("scenes.dwo is missing or from another build" in warning for warning in trace["warnings"])


@pytest.mark.parametrize("flags", ["-flto -gdwarf-4", "-flto -gdwarf-5", "-flto=thin -gdwarf-5"])
def test_split_dwarf_from_link_time_optimisation(look, tmp_path, flags):
    require("ld.lld")
    run(require("clang"), "-O2", "-gsplit-dwarf", "-fuse-ld=lld", "-pthread", *flags.split(),
        *(ROOT / "tests" / source for source in SOURCES), "-o", tmp_path / "scenes")
    assert list(tmp_path.glob("scenes_dwo/*.dwo"))
    assert_lines(look(tmp_path / "scenes"))


def test_gccs_split_dwarf_from_link_time_optimisation(look, tmp_path):
    """Its inlined calls refer to nothing."""
    run("gcc", "-O2", "-g", "-gsplit-dwarf", "-flto", "-pthread", *(ROOT / "tests" / source for source in SOURCES),
        "-fno-ipa-cp", "-o", "scenes", cwd=tmp_path)
    trace = look(tmp_path / "scenes")
    assert_lines(trace)
    assert not any("corrupt" in warning for warning in trace["warnings"])


@pytest.fixture
def debuginfod(tmp_path, spawn):
    """Runs a shell command where Debian's server has `scenes()`. It listens on every address, so both are put in a
    network namespace of their own."""
    if run(require("unshare"), "--net", "true", check=False).returncode != 0:
        pytest.skip("namespaces cannot be made here")
    (tmp_path / "served").mkdir()
    shutil.copy(scenes(), tmp_path / "served")
    server = spawn("unshare", "--net", "sh", "-c", 'ip link set lo up && echo up && exec "$@"', "sh",
                   require("debuginfod"), "-p", 8002, "-d", ":memory:", "-F", tmp_path / "served",
                   env={"PATH": os.environ["PATH"] + ":/usr/sbin"}, stderr=open(tmp_path / "log", "w"))
    assert server.stdout.readline() == "up\n"
    inside = ["env", "-i", "DEBUGINFOD_URLS=http://127.0.0.1:8002", f"DEBUGINFOD_CACHE_PATH={tmp_path}/cache",
              require("nsenter"), f"--net=/proc/{server.pid}/ns/net"]
    url = f"http://127.0.0.1:8002/buildid/{build_id(scenes())}/debuginfo"
    until(lambda: run(*inside, "/usr/bin/python3", "-c", f"import urllib.request as r; r.urlopen('{url}')",
                      check=False).returncode == 0, "the server index the program")
    return lambda *arguments, **options: run(*inside, UNSPOOL, *arguments, **options)


@pytest.mark.plain_build
def test_debuginfod(spawn, tmp_path, debuginfod):
    run("strip", scenes(), "-o", tmp_path / "stripped")
    pid = waiting(spawn, tmp_path / "stripped", "read").pid
    bare = debuginfod("bt", "--json", "--no-source", pid)
    assert "perform" not in bare.stdout and not (tmp_path / "cache").exists()

    result = debuginfod("bt", "--json", pid)
    assert_lines(json.loads(result.stdout))
    assert f"downloaded debug information for {tmp_path}/stripped" in result.stderr
    assert debuginfod("bt", pid).stderr == "", "the second time comes from the cache"

    core = crash(spawn, tmp_path, tmp_path / "stripped", "fault")
    (tmp_path / "stripped").unlink()
    assert_lines(json.loads(debuginfod("symbolize", "--json", input=bare.stdout).stdout))
    assert_whole(json.loads(debuginfod("bt", "--json", "--core", core).stdout)["threads"][0], "fault")


def debug_sections(program):
    rows = re.findall(r"\] (\.debug_\w+) +PROGBITS +\w+ (\w+) (\w+)", run("readelf", "-SW", program).stdout)
    return {name: range(int(offset, 16), int(offset, 16) + int(size, 16)) for name, offset, size in rows}


def test_corrupt_dwarf_costs_lines_but_never_the_backtrace(spawn, tmp_path):
    program = Path(shutil.copy(scenes("-g", "-static", cc="musl-gcc"), tmp_path))
    core = crash(spawn, tmp_path, program, "fault")
    whole, chance = program.read_bytes(), random.Random(SEED)
    expected = [frame["pc"] for frame in backtrace("--no-source", "--core", core)["threads"][0]["frames"]]
    sections = debug_sections(program)
    warned = 0
    for name in 8 * (".debug_info", ".debug_abbrev", ".debug_line", ".debug_rnglists", ".debug_str"):
        damaged = bytearray(whole)
        for _ in range(chance.choice([3, 30, 300])):
            damaged[chance.choice(sections[name])] = chance.choice([0, 255, chance.randrange(256)])
        program.write_bytes(damaged)
        trace = backtrace("--core", core)
        assert [frame["pc"] for frame in trace["threads"][0]["frames"] if not frame["inlined"]] == expected
        assert "main" in functions(trace["threads"][0])
        warned += any("lines may be missing" in warning for warning in trace["warnings"])
    assert warned


@pytest.mark.plain_build
def test_libc_agrees_with_llvm_symbolizer():
    libc = "/usr/lib/x86_64-linux-gnu/libc.so.6"
    debug_file = require(by_build_id(Path("/usr/lib/debug"), libc))
    start, size = (int(field, 16) for field in
                   re.search(r"\] \.text +\w+ +(\w+) \w+ (\w+)", run("readelf", "-SW", libc).stdout).groups())
    chance = random.Random(SEED)
    addresses = [hex(start + chance.randrange(size)) for _ in range(500)]
    trace = {"schema": 1, "arch": "x86_64", "modules": [{"path": libc, "build_id": build_id(libc), "load_bias": "0"}],
             "threads": [{"tid": 1, "frames": [{"pc": pc, "offset": pc, "pc_kind": "exact", "module": libc}]}
                         for pc in addresses]}
    ours = json.loads(run(UNSPOOL, "symbolize", "--json", input=json.dumps(trace)).stdout)["threads"]
    theirs = json.loads(run(require("llvm-symbolizer"), "--output-style=JSON", "--functions=short", "-e", debug_file,
                            *addresses).stdout)
    inlined = 0
    for thread, answer in zip(ours, theirs):
        expected = [(level["FunctionName"], Path(level["FileName"]).name, level["Line"]) for level in answer["Symbol"]]
        if expected[0][2]:
            assert places(thread)[:-1] == expected[:-1] and places(thread)[-1][1:] == expected[-1][1:], answer
            inlined += len(expected) > 1
    assert inlined > 20
