"""The ARM and Thumb decoders against objdump: libraries with mapping symbols, and random words."""
import random
import re

import pytest

from decoders.oracle import Expected, Flow, Port, Trait, check_lines, decode, disassemble
from support.tools import SEED, require, run

pytestmark = pytest.mark.cross

NAMES = [f"r{number}" for number in range(13)] + ["sp", "lr", "pc"]
CONDITIONS = "eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
ARITHMETIC = r"(?:and|eor|sub|rsb|add|adc|sbc|rsc|or[rn]|mov|bic|mvn|ls[lr]|asr|ror|rrx|neg|mul|mla|[su]m(?:ul|la)l)"
# Each kind of instruction by its mnemonic without the condition, and the first operands that it writes.
KINDS = [(re.compile(f"({pattern})({CONDITIONS})?"), count) for pattern, count in {
    r"b|bl|bl?x(?:ns)?|bxj|cbn?z|tb[bh]|svc|udf|bkpt|hlt|cm[pn]|tst|teq|str(?:[bhd]?t?)|stl[bh]?|push|pop|"
    r"(?:ld|st)m(?:[id][ab])?|f(?:ld|st)m\w\wx|v(?:ld|st)m\w\w|pl[di]w?|it[te]*": 0,
    r"ldrd|ldrexd|ldaexd|[su]m(?:ul|la)ls?|umaal|smlal[bt][bt]|sml[as]ldx?": 2,
    ARITHMETIC + r"s?|mov[wt]|\w+?": 1}.items()]
# Coprocessors of other makers, and privileged instructions, whose operands are not worth describing here; and
# Thumb's crc32, for which objdump 2.40 prints the wrong destination.
OBSCURE = re.compile(r"\.|cf|(ld|st)c|mrc2|rfe|srs|[hs][vm]c|eret|dcps|(cm[pn]|tst|teq)p(?!l)|m[ai][ra]|mra|crc32")
FPA_OPERAND = re.compile(r"\bf\d\b|^[rw]f[cs]")
# Elsewhere the pc is an unpredictable operand.
TAKES_PC = re.compile(f"{ARITHMETIC}s?(?<!mul)|addw|subw|cm[pn]|tst|teq|ldr(s?[bh]|d)?|strb?|v(ld|st)r|push|pop|tb[bh]|"
                      r"bl?x|(ld|st)m\w*|pl[di]")


def listed(text):
    return re.search(r"\{(.*)\}", text)[1].split(", ")


def written_by(name, count, operands, rest):
    if name == "vmov":
        count = 2 if len(operands) > 2 and operands[0] in NAMES else 1
    written = operands[2:3 + (name[:4] == "mrrc")] if re.match("mrr?c", name) else operands[:count]
    if name in ("ldrd", "ldrexd", "ldaexd") and operands[1] not in NAMES:
        written = NAMES[NAMES.index(operands[0]):][:2]
    if name == "pop" or name.startswith("ldm"):
        written = listed(rest)
    written += ["sp"] * (name in ("push", "pop", "vpush", "vpop")) + ["lr"] * (name in ("bl", "blx", "blxns"))
    written += re.findall(r"^(\w+)!", rest) + re.findall(r"\[(\w+)(?:[^]]*\]!|( :\d+)?\], [-#rsl])", rest)
    return {name if isinstance(name, str) else name[0] for name in written} & set(NAMES)


def flows_of(name, operands, writes, thumb):
    if name in ("b", "cbz", "cbnz") or (name, operands, thumb) == ("bx", ["pc"], True):
        return (Flow.JUMP,)
    if name in ("bl", "blx", "blxns"):
        return (Flow.CALL_INDIRECT if operands[0] in NAMES else Flow.CALL,)
    if name in ("bx", "bxj", "bxns"):
        return (Flow.RETURN if operands == ["lr"] else Flow.JUMP_INDIRECT,)
    if "pc" in writes or name in ("tbb", "tbh"):
        return (Flow.RETURN,) if name == "pop" else (Flow.RETURN, Flow.JUMP_INDIRECT)
    return ({"svc": Flow.SYSTEM_CALL, "udf": Flow.TRAP, "bkpt": Flow.TRAP, "hlt": Flow.TRAP}.get(name, Flow.NEXT),)


def is_thumb(line):
    return len(line.groups[0]) == 4


def is_unpredictable(line, name, rest):
    """Forms that objdump prints without remark, though no CPU defines them."""
    if name in ("cmp", "cmn", "tst", "teq") and not is_thumb(line) and not int(line.groups[0], 16) & 1 << 20:
        return True
    if name.startswith("pl"):
        return bool(re.search(r"!|\],", rest))
    return "pc" in rest and bool(not TAKES_PC.fullmatch(name) or "ml" in name or "mul" in name or re.search(
        r"\[pc[^]]*\][!,]|pc!|\[\w+\]?, -?pc|(ls[lr]|asr|ror) [a-z]", rest)
        or re.match("ls[lr]|asr|ror", name) and "#" not in rest or re.match("ldr.", name) and rest[:2] == "pc")


def expect(line):
    text = line.text.split("@")[0].split(";")[0].strip()
    mnemonic, _, rest = text.partition(" ")
    if not text or re.search(r"UNDEF|undef|UNPRED|unpred|illegal|invalid|\?|<und>|<bad|overflow", line.text) \
            or OBSCURE.match(mnemonic) or FPA_OPERAND.search(text):
        return None
    stem = mnemonic.split(".")[0]
    match, count = next((match, count) for pattern, count in KINDS if (match := pattern.fullmatch(stem)))
    name, rest = match[1], rest.strip()
    operands = rest.split(", ")
    if is_unpredictable(line, name, rest):
        return None
    writes = written_by(name, count, operands, rest)
    if line.groups == ["00000000"]:
        writes = set()  # andeq r0, r0, r0
    flows = flows_of(name, operands, writes, is_thumb(line))
    if re.fullmatch(ARITHMETIC + "s|cm[pn]|tst|teq", name) or "APSR_nzcv" in rest:
        writes.add("flags")
    address = re.fullmatch(r"(?:0x)?([0-9a-f]+)(?: <.*)?", operands[-1]) if flows[0] in (Flow.JUMP, Flow.CALL) else None
    sources = re.findall(r"\w+", rest)["pc" in writes and (name, len(operands)) != ("add", 2):]
    reads_pc = "pc" in sources and not name.startswith(("pl", "ldm", "pop"))
    relative = reads_pc or flows[0] in (Flow.JUMP, Flow.CALL, Flow.CALL_INDIRECT) or name in ("tbb", "tbh")

    def check(decoded):
        if relative != bool(decoded.traits & Trait.USES_PC) and not decoded.traits & Trait.UNLIKELY:
            return "is wrong about the pc"
        if decoded.traits & Trait.COMPLETE and ("flags" in writes or re.match("v|ld(a|rex)|st(l|rex)|m[cr]", name)):
            return "is not complete"
        for pattern, trait in ((r"ld[ra]ex", Trait.LOAD_LINKED), (r"st[rl]ex", Trait.STORE_CONDITIONAL)):
            if bool(re.match(pattern, name)) != bool(decoded.traits & trait):
                return f"is wrong about {trait.name}"
        if name == "push" and [store[1:] for store in decoded.stores] != [(4 * n, 4) for n in range(len(listed(rest)))]:
            return None if "sp" in listed(rest) else f"stores {decoded.stores}"
        return None

    conditional = None if re.match("vsel|va?c|(vn?|sm)?mls", stem) else bool(match[2]) or name[:2] == "cb"
    hidden = {"svc": {"r0"}, "msr": {"flags"}}.get(name, {"sp", "lr"} if name.startswith("cps") else set())
    return Expected(flows, address and int(address[1], 16), conditional, writes - {"pc"}, hidden, check)


def port():
    """objdump follows IT blocks through its listing, so the decoder must too."""
    block = 0

    def mode(line):
        nonlocal block
        inside = block > 0
        opens = re.match(r"it[te]*\b", line.text)
        block = len(opens[0]) - 1 if opens else block - 1
        return None if inside else int(is_thumb(line))

    return Port("arm", ("arm-linux-gnueabihf-objdump", "-M", "reg-names-std"), expect, mode=mode)


@pytest.mark.parametrize("library", ["arm-linux-gnueabihf/lib/libc.a", "arm-linux-gnueabihf/lib/libm.a",
                                     "arm-linux-gnueabi/lib/libc.a", "lib/arm-none-eabi/lib/thumb/v6-m/nofp/libc.a"])
def test_library(library, tmp_path):
    """Linked, so that calls have their targets."""
    run(require("arm-linux-gnueabihf-ld"), "--whole-archive", require(f"/usr/{library}"), "-zmuldefs",
        "--unresolved-symbols=ignore-all", "--defsym=_init=0", "--defsym=_fini=0", "-o", tmp_path / "linked")
    check_lines(port(), disassemble(port(), tmp_path / "linked"), at_least=30000)


def check_code(code, tmp_path, *options):
    """The decoder may refuse what the manual calls unpredictable, since objdump prints much of that without remark."""
    (tmp_path / "code").write_bytes(code)
    lines = [line for line in disassemble(port(), tmp_path / "code", "-D", "-b", "binary", "-m", "armv8-a", *options)
             if line.groups and expect(line)]
    refused = {line.address for line, decoded in zip(lines, decode(port(), lines)) if isinstance(decoded, str)}
    assert len(refused) < len(lines) / 20
    check_lines(port(), (line for line in lines if line.address not in refused), at_least=30000)


def test_random_arm_words(tmp_path):
    check_code(random.Random(SEED).randbytes(4 * 80000), tmp_path)


def test_every_narrow_and_random_wide_thumb_instructions(tmp_path):
    choose = random.Random(SEED)
    halves = [half for half in range(0xe800) if half >> 8 != 0xbf or half % 16 == 0]
    for _ in range(80000):
        halves += [choose.randrange(0xe800, 0x10000), choose.getrandbits(16) | choose.choice((0, 0, 0xf000))]
    check_code(b"".join(half.to_bytes(2, "little") for half in halves), tmp_path, "-M", "force-thumb")
