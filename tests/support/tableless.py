"""The program in programs/tableless/, whose library has no unwind tables."""
import re
import shutil
from pathlib import Path

from support.ladder import copy_without_tables
from support.tools import ROOT, UNSPOOL, compile_program, run

SOURCES = ("programs/tableless/main.c", "programs/tableless/library.c")
NO_TABLES = ("-O2", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
LIBRARY = "libvendor.so"


def library(*flags: str, cc: str = "gcc") -> Path:
    return compile_program(SOURCES[1], flags=("-shared", "-fPIC", *flags), cc=cc, name=LIBRARY)


def install(directory: Path, library_flags: tuple[str, ...] = (*NO_TABLES, "-s"), cc: str = "gcc",
            program_flags: tuple[str, ...] = ()) -> Path:
    """The program, with debug information, beside its library."""
    shared = library(*library_flags, cc=cc)
    flags = ("-O0", "-g", "-pthread", f"-L{shared.parent}", "-lvendor", "-Wl,-rpath,$ORIGIN", *program_flags)
    shutil.copy(shared, directory)
    return Path(shutil.copy(compile_program(SOURCES[0], flags=flags, cc=cc), directory))


def install_large(directory: Path) -> Path:
    """The same, with 2 MB of other functions around the library's own."""
    program = install(directory)
    (directory / "filler.c").write_text("int f(int (*g)(int), int n) { return n > 3 ? g(n) + g(1) : n * g(2); }")
    assembly = run("gcc", "-S", "-fPIC", *NO_TABLES, "filler.c", "-o-", cwd=directory).stdout
    body = re.sub(r"(?m)^\s*\.(globl|type|size|file|ident|section).*|^f:", "", assembly)
    body = re.sub(r"(?m)\.L(\d+)$", r"\1f", re.sub(r"(?m)^\.L(\d+):", r"\1:", body))
    (directory / "filler.s").write_text(f'.rept 16000\n{body}\n.endr\n.section .note.GNU-stack,""\n')
    run("gcc", "-shared", "-fPIC", *NO_TABLES, "-s", "filler.s", ROOT / "tests" / SOURCES[1], "filler.s", "-o", LIBRARY,
        cwd=directory)
    return program


def static_program(cc: str = "musl-gcc") -> Path:
    return compile_program(*SOURCES, flags=("-O2", "-static", "-pthread"), cc=cc)


def stripped_static(directory: Path, cc: str = "musl-gcc") -> Path:
    return copy_without_tables(static_program(cc), directory / "stripped", strip=True)


def synthesize(file: Path, output: Path, form: str = "debug") -> str:
    return run(UNSPOOL, "synthesize", file, "-o", output, "--format", form).stdout


def symbols(file: Path) -> dict[str, range]:
    """Each function's name and addresses."""
    table = run("readelf", "-sW", file).stdout
    rows = re.findall(r"^ *\d+: (\w+) +(\w+) FUNC +\w+ +\w+ +(?:\[.*?\] +)?\d+ (\S+)", table, re.M)
    return {name: range(int(value, 16), int(value, 16) + int(size, 0)) for value, size, name in rows}


def names_of(pcs: list[int], file: Path) -> list[str]:
    """Names the frames of a stripped program by the build that it was stripped from."""
    known = symbols(file)
    return [min((name for name in known if pc - (depth > 0) in known[name]), key=len, default="?").split(".")[0]
            for depth, pc in enumerate(pcs)]


def frame_names(transcript: str) -> list[str]:
    """The functions in the frames that gdb, lldb or eu-stack has printed."""
    pattern = r"^#\d+ +(?:0x\w+ (?:in )?)?(<.*>|[\w?]+)|^ +(?:\* )?frame #\d+: 0x\w+(?: \S+`(\w+))?"
    return [first or second or "??" for first, second in re.findall(pattern, transcript, re.M)]
