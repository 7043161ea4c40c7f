"""A crash of crash.c under qemu-user, built as a program of the corpus is."""
import shutil
from pathlib import Path

from support.scenes import allow_cores, require_core_files
from support.tools import compile_program, require, run
from truth.corpus import Program
from truth.elf import Elf

CALLS = ["inner", "middle", "outer", "main"]


def build(program: Program, *sources: str, flags: str = "") -> Path:
    entry = "lx106.c" if program.cpu == "xtensa-call0" else "freestanding.c"
    start = [f"truth/workloads/{entry}"] * ("-nostdlib" in program.flags)
    compiler, *target = program.compiler.split()
    return compile_program(*sources, *start, cc=compiler, flags=(*target, *program.flags.split(), *flags.split()))


def crash(program: Program, folder: Path) -> tuple[Path, Path, Path]:
    """The core, the program with neither tables nor symbols, and the program as it was built."""
    require_core_files()
    # QEMU 7.2 gets microMIPS's swm wrong, which is used only where s0 is saved.
    built = build(program, "ports/crash.c", flags="-g" + " -ffixed-16" * ("-mmicromips" in program.flags))
    elf = Elf(built)
    elf.remove_tables()
    elf.strip()
    stripped = Path(shutil.copy(built, folder / "stripped"))
    stripped.write_bytes(elf.data)
    emulator, *options = program.emulator.split()
    # The filter leaves qemu's own core small.
    run("sh", "-c", 'echo 0 >/proc/self/coredump_filter; exec "$@"', "sh", require(emulator), "-s", "256k", *options,
        stripped, cwd=folder, preexec_fn=allow_cores, check=False)
    core, = folder.glob("qemu_*.core")
    return core, stripped, built
