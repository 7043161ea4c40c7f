"""Random instruction words, for CPUs whose encodings fit in one."""
import random
import re

from decoders.oracle import check_lines, disassemble
from support.tools import SEED


def random_words(count, fields):
    """Words in which each of the `fields` (masks) is often all zeros or all ones, as special forms need."""
    generator = random.Random(SEED)
    for _ in range(count):
        word = generator.getrandbits(32)
        for field in fields:
            word = generator.choice((word, word, word, word & ~field, word & ~field, word | field))
        yield word


def check_words(port, machine, words, directory, at_least):
    path = directory / "code"
    path.write_bytes(b"".join(word.to_bytes(4, "big" if port.big_endian else "little") for word in words))
    options = "-D", "-z", "-b", "binary", "-m", machine, "-EB" if port.big_endian else "-EL", "--adjust-vma=0x8000000"
    check_lines(port, disassemble(port, path, *options), at_least)


def split(line):
    """A line's mnemonic and operands, without objdump's comment or symbol."""
    mnemonic, _, operands = line.text.partition(" ")
    return mnemonic, [operand.strip() for operand in re.sub(r" <[^>]*>| #.*", "", operands).split(",")]
