"""Shapes of code that mislead a simpler emulator, in assembly whose CFI gives the right row at every instruction."""
import json

import pytest

from support.tools import UNSPOOL, backtrace, compile_program, run


@pytest.mark.parametrize("source, triple", [
    ("x86_64.S", "x86_64-linux-gnu"),
    ("i386.S", "i686-linux-gnu"),
    pytest.param("powerpc.S", "powerpc64le-linux-gnu", marks=pytest.mark.cross),
    pytest.param("parisc.S", "hppa-linux-gnu", marks=pytest.mark.cross),
])
def test_emulation_agrees_at_every_instruction(source, triple):
    library = compile_program(f"emulation/{source}", cc=f"{triple}-gcc", flags=("-shared", "-nostdlib"))
    report = json.loads(run(UNSPOOL, "audit", "--json", "--declined", library).stdout)
    for counts in report["starts_known"], report["starts_unknown"]:
        assert counts["findings"] == [] and counts["agree"] > 5


SHAPES = "misaligned", "moving-sp", "scratch", "switch", "interpreter", "indexed-sp", "subroutine"


@pytest.mark.parametrize("number", range(len(SHAPES)), ids=SHAPES)
def test_a_stripped_program_is_unwound_from_each_shape(number):
    program = compile_program("emulation/crash_in_shape.c", "emulation/x86_64.S", "emulation/x86_64_walked.S",
                              flags=("-O2", "-s"))

    def offsets(methods):
        thread, = backtrace("--no-source", "--methods", methods, "--", program, number, check=False)["threads"]
        assert thread["end"] == "outermost"
        return [frame["offset"] for frame in thread["frames"]]

    assert offsets("emulation") == offsets("cfi")


def test_the_start_of_a_function_with_a_huge_switch_is_found(tmp_path):
    """Each case reads as a start, and the last one never returns."""
    cases = "".join(f"2{case}: .fill 40, 1, 0x90; inc %eax; jmp 1b\n" for case in range(5000))
    entries = ", ".join(f"2{case}b - table" for case in range(5000))
    (tmp_path / "huge.s").write_text(f"""
        .globl main
        main: sub $8, %rsp; lea huge(%rip), %rax; call *%rax; add $8, %rsp; ret
        .balign 16
        huge: sub $40, %rsp; xor %eax, %eax
        1: cmp $5000, %eax; ja 3f; lea table(%rip), %rdx; movslq (%rdx, %rax, 4), %rcx; add %rdx, %rcx; jmp *%rcx
        {cases}
        4: ud2
        3: add $40, %rsp; ret
        .section .rodata
        table: .long {entries}, 4b - table
        .section .note.GNU-stack, "", @progbits
        """)
    run("gcc", "-s", tmp_path / "huge.s", "-o", tmp_path / "huge")
    thread, = backtrace("--no-source", "--", tmp_path / "huge", check=False)["threads"]
    assert [frame["method"] for frame in thread["frames"][1:3]] == ["emulation"] * 2 and thread["end"] == "outermost"
