"""What `unspool serve` costs a probe, in requests."""
import contextlib
import re
import subprocess
import tempfile
from pathlib import Path

from bench.measure import Report
from support.chips import HaltedChip, build_tasks
from support.debugging import gdb
from support.openocd import OpenOcd
from support.probes import requests_of_gdb, requests_of_step

LISTING = ("stepi", "info threads")


@contextlib.contextmanager
def chip_with_20_tasks():
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        def spawn(*command):
            stack.callback(stack.enter_context(subprocess.Popen([str(word) for word in command])).kill)

        elf = build_tasks("m3", "freertos", "-g -DSPARE_TASKS=15")
        yield HaltedChip(spawn, Path(directory), "m3", elf).run_to("settled")


def reads_of_openocd(*commands):
    """Its reads of RAM, as its log records them."""
    with chip_with_20_tasks() as chip:
        openocd = OpenOcd(chip, target_options="-rtos FreeRTOS", commands=["debug_level 3"])
        gdb("set osabi none", "set remotetimeout 60", f"target remote {openocd.address}", *commands, "disconnect",
            program=chip.elf, gdb="gdb-multiarch")
        openocd.finish()
        return len(re.findall(r"target_read_(?:buffer|u\d+)\(\): .*(?:at|address:) 0x2000", openocd.log.read_text()))


def requests_of_ours(*commands):
    """All but gdb's own reads of code."""
    with chip_with_20_tasks() as chip:
        return sum(not re.match(rb"m\w{1,6},", request) for request in requests_of_gdb(chip, True, *commands))


def main():
    report = Report()
    report.table("Requests to a probe", "Job", "Through unspool serve", "Peer", "Target")
    with chip_with_20_tasks() as chip:
        ours, direct = requests_of_step(chip, True), requests_of_step(chip, False)
    report.row("`stepi`", ours, f"{direct:.1f}, with gdb alone", report.target("at most one more", ours <= direct + 1))
    ours, theirs = (count(*LISTING) - count() for count in (requests_of_ours, reads_of_openocd))
    report.row("a stop, and a list of 20 tasks", ours, f"{theirs} reads by OpenOCD's `-rtos`",
               report.target("no more", ours <= theirs))
    report.finish()


if __name__ == "__main__":
    main()
