"""The program in programs/deaths.cc, and what must be said of each way in which it dies."""
from support.tools import compile_program

CAUSES = {
    "assertion": ("assertion", r"deaths: .*deaths.cc:\d+: .*: Assertion `sink == 17 && \"need seventeen\"' failed\."),
    "double-free": ("abort", r"free\(\): double free detected.*"),
    "abort": ("abort", "the program aborted itself"),
    "standard": ("exception", r"uncaught exception of type std::out_of_range: no such \"order\".*"),
    "literal": ("exception", "uncaught exception of type Literal: a literal"),
    "member": ("exception", "uncaught exception of type Member: a member that is too long to be kept inline"),
    "rethrown": ("exception", "uncaught exception of type std::runtime_error: again"),
    "integer": ("exception", "uncaught exception of type int"),
    "overflow": ("stack-overflow", r"stack overflow: \d+ frames take \d+ KiB.*"),
    "thread-overflow": ("stack-overflow", r"stack overflow: \d+ frames take \d+ KiB.*"),
    "null": ("null-pointer", "null pointer: write to 0x8"),
    "null-call": ("null-pointer", "null pointer: jump to 0x0"),
    "unmapped": ("unmapped", "write to 0x123450, where nothing is mapped"),
    "read-only": ("protection", r"write to 0x\w+, which is read-only, in /.*/deaths"),
    "data": ("protection", r"jump to 0x\w+, which is data, not code.*"),
    "non-canonical": ("unmapped", "write to 0xdead000000000100, which is not a canonical address"),
    "wild-string": ("unmapped", "read from 0xdead000000000100, which is not a canonical address"),
    "misaligned": ("misaligned", r"misaligned write to 0x\w+1"),
    "division": ("arithmetic", "integer division by zero.*"),
    "pure-virtual": ("abort", "a pure virtual method was called"),
    "terminate": ("abort", "std::terminate was called"),
    "bounds": ("assertion", r".*basic_string.h:\d+: .*operator\[\].*: Assertion `__pos <= size\(\)' failed\."),
    "thread-null": ("null-pointer", "null pointer: write to 0x8"),
    "truncated": ("truncated-file", r"read from offset 70000 of /.*/mapped, which the file does not have.*"),
}


def deaths(*flags, cc="g++"):
    return compile_program("programs/deaths.cc", cc=cc,
                           flags=("-O2", "-pthread", "-U_FORTIFY_SOURCE", "-fstack-protector-strong", *flags))
