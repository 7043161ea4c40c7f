"""Checks any port's decoder against objdump. A port's test file says what a line of objdump's text implies."""
import collections
import dataclasses
import enum
from typing import Callable, NamedTuple, Optional

from support.tools import BUILD, require, run

# As in arch/instruction.h.
Flow = enum.IntEnum("Flow", "NEXT JUMP JUMP_INDIRECT RETURN CALL CALL_INDIRECT SYSTEM_CALL TRAP", start=0)
Trait = enum.IntEnum("Trait", {name: 1 << bit for bit, name in enumerate(
    "PADDING PREDICATED COMPLETE USES_PC LOAD_LINKED STORE_CONDITIONAL EXCEPTION_RETURN UNLIKELY".split())})


class Line(NamedTuple):
    """One instruction as objdump shows it."""
    address: int
    groups: list  # its bytes in hex, grouped as printed: ["4f", "f0"], or ["f04f", "0b00"]
    text: str


class Decoded(NamedTuple):
    length: int
    flow: int
    target: int
    condition: int  # 0 is always
    delay: int
    traits: int
    displacement_offset: int
    writes: set  # gdb's names, and "flags"
    stores: list  # of (base register or "", offset, size)


@dataclasses.dataclass
class Expected:
    """What a line's text implies. None leaves a point unchecked."""
    flows: tuple = (Flow.NEXT,)  # any of these
    target: Optional[int] = None
    conditional: Optional[bool] = None
    writes: frozenset = frozenset()  # registers that the decoder must write
    may_write: Optional[frozenset] = None  # the only others that it may
    check: Optional[Callable[[Decoded], Optional[str]]] = None  # gives a complaint about anything else


@dataclasses.dataclass
class Port:
    arch: str
    objdump: tuple  # the program and its options
    expect: Callable[[Line], Optional[Expected]]  # None passes over data and what objdump cannot read
    big_endian: bool = False
    # The decoder's mode for a line, or None for the mode that the line before left (inside an IT block).
    mode: Optional[Callable[[Line], Optional[int]]] = None


def disassemble(port, path, *options):
    """The lines of `objdump -d`. For a file of bare code, pass "-D", "-b", "binary", "-m", MACHINE."""
    program, *port_options = port.objdump
    listing = run(require(program), "-d", "-w", *port_options, *options, path).stdout
    for row in listing.splitlines():
        parts = row.split("\t", 2)
        if len(parts) == 3 and parts[0].endswith(":"):
            yield Line(int(parts[0][:-1], 16), parts[1].split(), parts[2].replace("\t", " ").strip())


def code_of(port, line):
    if port.big_endian or len(line.groups[0]) == 2:
        return "".join(line.groups)
    return "".join(bytes.fromhex(group)[::-1].hex() for group in line.groups)


def parse_answer(answer):
    words = answer.split()
    if words[0] == "0":
        return answer[2:]
    stores = [(base, int(offset), int(size)) for base, offset, size in (word.split(":") for word in words[8:])]
    return Decoded(*map(int, words[:7]), set(words[7].split(",")) - {""}, stores)


def decode(port, lines):
    """A Decoded for each line, or the decoder's refusal as text. It gets exactly the bytes that objdump took."""
    modes = (port.mode(line) if port.mode else 0 for line in lines)
    questions = "".join(f"{line.address:x} {'+' if mode is None else format(mode, 'x')} {code_of(port, line)}\n"
                        for line, mode in zip(lines, modes))
    answers = run(BUILD / "tests" / "decoders" / "describe", port.arch, input=questions).stdout.splitlines()
    assert len(answers) == len(lines)
    return map(parse_answer, answers)


def complaint(line, expected, decoded):
    if isinstance(decoded, str):
        return decoded
    if decoded.length * 2 != sum(map(len, line.groups)):
        return f"length {decoded.length}"
    if decoded.flow not in expected.flows:
        return f"flow {Flow(decoded.flow).name}"
    if expected.target is not None and decoded.target != expected.target:
        return f"target {decoded.target:#x}"
    if expected.conditional is not None and expected.conditional != bool(decoded.condition):
        return f"condition {decoded.condition}"
    if not decoded.writes.issuperset(expected.writes):
        return f"does not write {sorted(set(expected.writes) - decoded.writes)}"
    if expected.may_write is not None and decoded.writes.difference(expected.writes, expected.may_write):
        return f"also writes {sorted(decoded.writes.difference(expected.writes, expected.may_write))}"
    return expected.check and expected.check(decoded)


def check_lines(port, lines, at_least):
    """Fails on any disagreement, or if fewer than `at_least` different instructions were compared."""
    # Without modes an encoding means the same everywhere, so one instance of each will do.
    lines = list(lines if port.mode else {"".join(line.groups): line for line in lines}.values())
    faults = collections.defaultdict(list)
    compared = 0
    for line, decoded in zip(lines, decode(port, lines)):
        expected = port.expect(line)
        if expected:
            compared += 1
            if fault := complaint(line, expected, decoded):
                faults[line.text.split()[0]].append(f"{line.address:x}: {' '.join(line.groups)}  {line.text}: {fault}")
    assert not faults, f"{sum(map(len, faults.values()))} of {compared} disagree; the first of each mnemonic:\n" + \
        "\n".join(examples[0] for examples in list(faults.values())[:80])
    assert compared >= at_least


def check_file(port, path, *options, at_least=1000):
    check_lines(port, disassemble(port, require(path), *options), at_least)
