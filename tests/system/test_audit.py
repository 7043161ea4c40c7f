"""`unspool audit`: the floors on the system's own code, and wrong CFI in a user's."""
import json

import pytest

from support.ladder import copy_without_tables, ladder
from support.scenes import assert_refused
from support.tools import SEED, UNSPOOL, compile_program, require, run

NATIVE = {"libc": "/lib/x86_64-linux-gnu/libc.so.6", "libstdc++": "/usr/lib/x86_64-linux-gnu/libstdc++.so.6",
          "python3": "/usr/bin/python3", "liblzma": "/lib/x86_64-linux-gnu/liblzma.so.5",
          "libcrypto": "/usr/lib/x86_64-linux-gnu/libcrypto.so.3"}
LARGE = {"postgres": "/usr/lib/postgresql/15/bin/postgres",
         **{triple: f"/usr/{triple}/lib/libstdc++.so.6" for triple in (
             "i686-linux-gnu", "aarch64-linux-gnu", "riscv64-linux-gnu", "powerpc64le-linux-gnu", "powerpc64-linux-gnu",
             "powerpc-linux-gnu", "mips-linux-gnu", "mips64el-linux-gnuabi64", "hppa-linux-gnu")}}


def audit(*arguments):
    return json.loads(run(UNSPOOL, "audit", "--json", *arguments, timeout=1800).stdout)


def assert_floors(report, known=0.995, unknown=0.995, disagree=0.001):
    for name, floor in (("starts_known", known), ("starts_unknown", unknown)):
        counts = report[name]
        judged = counts["agree"] + counts["declined"] + counts["disagree"]
        print(f"{name}: {judged} instructions, agree {counts['agree'] / judged:.3%}, "
              f"declined {counts['declined'] / judged:.3%}, disagree {counts['disagree'] / judged:.3%}, "
              f"{counts['cfi_wrong']} with wrong CFI")
        assert judged > 1000
        assert counts["agree"] >= floor * judged and counts["disagree"] < disagree * judged, counts["findings"][:10]


@pytest.mark.plain_build
@pytest.mark.parametrize("name", NATIVE)
def test_a_sample_of_the_systems_code(name):
    assert_floors(audit("--one-in", 6, "--seed", SEED, require(NATIVE[name])))


@pytest.mark.cross
def test_no_function_is_begun_by_reading_standard_code_as_mips16():
    assert_floors(audit(require(LARGE["mips-linux-gnu"])))


@pytest.mark.cross
def test_a_powerpc_library_that_branches_over_data_to_find_its_thread_local_variables():
    assert_floors(audit(require("/usr/powerpc-linux-gnu/lib/libgomp.so.1")))


def test_code_that_calls_and_returns_through_retpolines():
    """The thunks themselves, which emulation takes for two functions each, are much of so small a program."""
    sources = [f"truth/workloads/{name}.c" for name in ("main", "shapes", "algorithms")]
    flags = "-O3", "-mindirect-branch=thunk", "-mfunction-return=thunk", "-fcf-protection=none"
    assert_floors(audit(compile_program(*sources, flags=flags)), 0.98, 0.98, disagree=0.02)


def test_a_switch_with_no_range_check_does_not_take_the_next_functions_code():
    program = compile_program("programs/unchecked_switches.c", cc="clang", flags=("-O2", "-fPIE", "-pie"))
    assert_floors(audit(program), disagree=0.003)


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", NATIVE)
def test_all_of_the_systems_code(name):
    assert_floors(audit(require(NATIVE[name])))


@pytest.mark.full
@pytest.mark.parametrize("name", LARGE)
def test_cold_parts_and_landing_pads(name):
    """Which registers are saved where an exception lands cannot always be told, so some CPUs disagree more often."""
    assert_floors(audit(require(LARGE[name])), disagree=0.001 if name == "postgres" else 0.005)


def test_wrong_cfi_is_found_and_named():
    report = audit(ladder())
    for counts in report["starts_known"], report["starts_unknown"]:
        wrong = [finding for finding in counts["findings"] if finding["finding"] == "cfi_wrong"]
        assert [(finding["function"], finding["instructions"]) for finding in wrong][0] == ("with_wrong_table", 5)
        assert len(wrong) == 3 and all(finding["function"].startswith("with_") for finding in wrong)
        assert wrong[0]["cfi"] == "cfa=rsp+8 ra=[cfa-8]"
        assert wrong[0]["emulated"] == "cfa=rsp+16 ra=[cfa-8] rbx=[cfa-16]"
    assert "cfi_wrong" in run(UNSPOOL, "audit", "--starts", "KNOWN", ladder()).stdout


def test_what_cannot_be_audited_gets_one_line(tmp_path):
    (tmp_path / "text").write_text("not a program\n" * 10)
    copy_without_tables(ladder(), tmp_path / "bare", strip=False)
    assert_refused("audit", tmp_path / "absent", saying="No such file")
    assert_refused("audit", tmp_path / "text", saying="not an ELF file")
    assert_refused("audit", tmp_path / "bare", saying="no CFI")
    assert_refused("audit", "--address", "0X10", ladder(), saying="no CFI at 0x10")
    assert_refused("audit", saying="one ELF file", status=2)
    assert_refused("audit", "--one-in", "0", ladder(), saying="from 1 up", status=2)


def test_an_address_picks_the_function_around_it():
    findings = audit(ladder())["starts_known"]["findings"]
    [wrong] = [finding for finding in findings if finding["function"] == "with_wrong_table"]
    for spelling in wrong["address"], wrong["address"].upper(), wrong["address"][2:]:
        counts = audit("--address", spelling, ladder())["starts_known"]
        assert counts["findings"] == [wrong] and counts["agree"] < 10
