"""Every instruction from reset into nested interrupts and a fault has the right trace, or an honest part of it."""
import pytest

from support.chips import CHIPS, HaltedChip, binutil, build, connect
from support.tools import backtrace, functions, run

pytestmark = pytest.mark.boards

CORTEX_M = [
    "reset", "main", "application", "wait_for_work", "outer_interrupt", "outer_work", "inner_interrupt", "crash",
    "hard_fault"]
RISCV = ["reset", "main", "application", "work", "trap", "dispatch", "crash", "trap", "dispatch", "halt"]


def places(thread):
    return [(frame["pc"], frame["sp"]) for frame in thread["frames"]]


@pytest.mark.parametrize("chip, source, flags, calls", [
    ("m0", "cortex_m.c", (), CORTEX_M),
    ("m4f", "cortex_m.c", ("-O2", ), CORTEX_M),
    ("rv32", "riscv.c", ("-DNESTED", ), RISCV), ])
def test_every_instruction(spawn, tmp_path, chip, source, flags, calls):
    """A Cortex-M's vector table lies inside .text, and in the stripped file nothing says so."""
    halted = HaltedChip(spawn, tmp_path, chip, build(CHIPS[chip], source, CHIPS[chip].flash, flags)).run_to("main")
    run(binutil(halted.chip, "strip"), halted.elf, "-o", tmp_path / "stripped")
    with connect(halted.stub) as client:
        assert client.ask("Qqemu.sstep=1") == "OK"  # interrupts are taken
    outcomes = []
    for _ in range(300):
        [named] = halted.trace()["threads"]
        [stripped] = backtrace("--remote", halted.address, "--exe", tmp_path / "stripped")["threads"]
        names = functions(named)[::-1]
        assert names == calls[:len(names)] and named["end"] == "outermost", named
        assert places(stripped) == places(named)[:len(stripped["frames"])], stripped
        assert (stripped["end"] == "outermost") <= (places(stripped) == places(named)), stripped
        outcomes.append(places(stripped) == places(named))
        if names == calls:
            break
        halted.step()
    assert names == calls and all(outcomes)


def test_a_handler_that_follows_the_vector_table(spawn, tmp_path):
    elf = build(CHIPS["m3"], "first_handler.c", 0, ("-fno-toplevel-reorder",))
    halted = HaltedChip(spawn, tmp_path, "m3", elf).run_to("note_fault")
    run(binutil(halted.chip, "strip"), elf, "-o", tmp_path / "stripped")
    [named] = halted.trace()["threads"]
    [stripped] = backtrace("--remote", halted.address, "--exe", tmp_path / "stripped")["threads"]
    assert functions(named) == ["note_fault", "hard_fault", "crash", "reset"]
    assert places(stripped) == places(named) and stripped["end"] == "outermost"
