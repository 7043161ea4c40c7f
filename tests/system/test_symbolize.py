"""`unspool symbolize`: a trace from a stripped device gets its names elsewhere, by build id."""
import json
import shutil

import pytest

from support.scenes import assert_lines, assert_refused, build_id, scenes, waiting
from support.tools import UNSPOOL, backtrace, functions, run


@pytest.fixture
def saved(spawn, tmp_path):
    run("strip", scenes(), "-o", tmp_path / "on-device")
    trace = backtrace("--no-source", waiting(spawn, tmp_path / "on-device", "workers", 2).pid)
    (tmp_path / "on-device").unlink()
    assert "perform" not in functions(trace["threads"][0])
    return trace


def symbolize(trace, *options):
    return json.loads(run(UNSPOOL, "symbolize", "--json", *options, input=json.dumps(trace)).stdout)


def test_it_gives_what_the_unstripped_program_would(spawn, tmp_path):
    run("strip", scenes(), "-o", tmp_path / "on-device")
    pid = waiting(spawn, tmp_path / "on-device", "read").pid
    (tmp_path / "trace.json").write_text(json.dumps(backtrace("--no-source", pid), indent=1, sort_keys=True)
                                         .replace("\n", "\r\n"), encoding="utf-8-sig")
    debug_file = tmp_path / "debug/.build-id" / build_id(scenes())[:2] / f"{build_id(scenes())[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", scenes(), debug_file)
    direct = backtrace("--debug-dir", tmp_path / "debug", pid)
    assert_lines(direct)
    text = run(UNSPOOL, "bt", "--debug-dir", tmp_path / "debug", pid).stdout
    (tmp_path / "on-device").unlink()

    command = [UNSPOOL, "symbolize", tmp_path / "trace.json", "--debug-dir", tmp_path / "debug"]
    assert json.loads(run(*command, "--json").stdout) == direct
    assert run(*command).stdout == text


def test_a_file_is_found_whatever_it_is_called(saved, tmp_path):
    (tmp_path / "builds/1.2/arm").mkdir(parents=True)
    shutil.copy(scenes(), tmp_path / "builds/1.2/arm/unstripped.elf")
    shutil.copy(scenes("-g", "-DOTHER_BUILD"), tmp_path / "builds/on-device")
    for options in (("--debug-dir", tmp_path / "builds"), ("--exe", scenes())):
        trace = symbolize(saved, *options)
        assert "perform" in functions(trace["threads"][0]) and trace["warnings"] == []
        assert symbolize(trace, *options) == trace


def test_another_build_lends_no_names(saved, tmp_path):
    assert "no file was found" in symbolize(saved)["warnings"][0]
    shutil.copy(scenes("-g", "-DOTHER_BUILD"), tmp_path / "on-device")
    trace = symbolize(saved)
    assert "impostor" not in json.dumps(trace) and "does not match" in trace["warnings"][0]


def test_names_that_only_the_device_knew_are_kept(saved):
    frame = saved["threads"][0]["frames"][1]
    frame.update(pc="0x10", module=None, offset=None, function="JS:*hot \U0001f525 \"é\"")
    assert functions(symbolize(saved)["threads"][0])[1] == frame["function"]


@pytest.mark.parametrize("spell", [str.upper, lambda address: address[2:], lambda address: int(address, 16)],
                         ids=["capitals", "no 0x", "numbers"])
def test_a_trace_that_another_program_has_rewritten(saved, spell):
    expected = symbolize(saved, "--no-source", "--exe", scenes())
    for module in saved["modules"]:
        module.update(load_bias=spell(module["load_bias"]), build_id="0x" + module["build_id"].upper())
    for thread in saved["threads"]:
        thread["end"] = thread["end"].upper()
        for frame in thread["frames"]:
            frame.update({key: spell(frame[key]) for key in ("pc", "sp", "offset")})
            frame.update({key: frame[key].upper() for key in ("pc_kind", "method")})
    assert symbolize(saved, "--no-source", "--exe", scenes())["threads"] == expected["threads"]


def test_groups_and_several_traces(saved, tmp_path):
    grouped = symbolize(saved, "--group")
    assert [len(thread["tids"]) for thread in grouped["threads"]] == [1, 2]
    assert [thread["tid"] for thread in symbolize(grouped)["threads"]] == [thread["tid"] for thread in saved["threads"]]
    assert run(UNSPOOL, "symbolize", "--no-source", input=json.dumps(saved) * 2).stdout.count("Thread ") == 6


@pytest.mark.parametrize("text, saying", [
    ("", "line 1: it ends too soon"),
    ("Thread 1\n", "an object was expected"),
    ('{"schema": 1,\n"threads": [{"frames": [{"pc": "0x1"', "line 2: it ends too soon"),
    ('{"schema": 2}', "reads only schema 1"),
    ('{"schema": 1, "arch": "vax", "threads": [{"frames": [{"pc": "0x1"}]}]}', "CPU"),
    ('{"schema": 1, "threads": [{"frames": [{"pc": "soon"}]}]}', r"threads\[0\]: frames\[0\]: pc: .* malformed"),
    ('{"schema": 1, "threads": [{"frames": [{"pc": "0x1", "pc_kind": "near"}]}]}', "unknown pc_kind"),
    ('{"schema": 1, "threads": [{"frames": [{"pc": "0x1", "inlined": 1}]}]}', "true or false"),
    ('{"schema": 1, "threads": [{"end": "happy"}]}', "unknown end"),
    ('{"schema": 1,\n"threads": [}]}', "line 2: unexpected token"),
    ('{"schema": 1, "threads": {}}', "threads: an array was expected"),
    ('Jan  5 10:00:01 gw crash[41]: {"schema": 1}', "line 1: .*a log's prefix"),
    ('[  41.2] starting\n[  41.3] {"schema": 1}', "a log's prefix"),
], ids=range(13))
def test_what_is_not_a_trace_gets_one_line(text, saying):
    assert_refused("symbolize", input=text, saying=saying)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_trace_in_utf16_is_refused_by_that_name(encoding, tmp_path):
    (tmp_path / "trace.json").write_text('{"schema": 1}\r\n', encoding=encoding)
    assert_refused("symbolize", tmp_path / "trace.json", saying="UTF-16.*save it as UTF-8")
