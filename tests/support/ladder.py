"""The program in programs/ladder/."""
from support.tools import compile_program
from truth.elf import Elf


def ladder():
    return compile_program("programs/ladder/main.c", "programs/ladder/rungs.S", flags=("-O2", "-D_GNU_SOURCE"))


def copy_without_tables(program, copy, strip):
    elf = Elf(program)
    elf.remove_tables()
    if strip:
        elf.strip()
    copy.write_bytes(elf.data)
    copy.chmod(0o755)
    return copy
