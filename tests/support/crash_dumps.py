"""Writers of the dumps that devices make. Each gives the separate writes, since a device starts a line with each."""
import base64
import hashlib
import struct
import zlib

from support.chips import RISCV_REGISTERS

ESP32_C3 = 5
ESP_HEADER_WORDS = {0x001: 4, 0x002: 5, 0x003: 6, 0x100: 5, 0x101: 5, 0x102: 6, 0x103: 6, 0x104: 3}
ESP_REGISTERS = ["pc", *RISCV_REGISTERS[1:32]]


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def lines_of(writes, size, encode):
    return [encode(write[at:at + size]) for write in writes for at in range(0, len(write), size)]


def esp_note(name, kind, body):
    padded = name.encode().ljust(len(name) // 4 * 4 + 4, b"\0")
    return [words(len(padded), len(body), kind), padded, body + bytes(-len(body) % 4)]


def esp_register_block(registers):
    return words(*(registers if isinstance(registers, list) else map(registers.get, ESP_REGISTERS)), 0)


def esp_elf(tasks, crashed, exe_digest, panic, machine=243):
    """Each task is its address, its registers (by RISC-V's names, or as the note's words), and its pieces of memory."""
    statuses = [write for address, registers, _ in tasks for write in esp_note(
        "CORE", 1, bytes(24) + words(address) + bytes(44) + esp_register_block(registers))]
    facts = [*esp_note("ESP_CORE_DUMP_INFO", 8266, words(0) + exe_digest[:9].encode().ljust(68, b"\0")),
             *esp_note("ESP_EXTRA_INFO", 677, words(crashed, 0)), *esp_note("ESP_PANIC_DETAILS", 679, panic.encode())]
    segments = [(4, 0, statuses), *((1, address, [data]) for *_, pieces in tasks for address, data in pieces),
                (4, 0, facts)]
    writes = [
        b"\x7fELF\1\1\1" + bytes(9) +
        struct.pack("<2H5I6H", 4, machine, 1, 0, 52, 0, 0, 52, 32, len(segments), 40, 0, 0)]
    offset = 52 + 32 * len(segments)
    for kind, address, parts in segments:
        size = sum(map(len, parts))
        writes.append(words(kind, offset, address, address, size, size, 6, 0))
        offset += size
    return writes + [part for *_, parts in segments for part in parts]


def esp_task_list(tasks):
    """The older form takes a task's registers from the start of its stack."""
    writes = []
    for address, registers, ((_, block), (sp, stack)) in tasks:
        frame = words(*(registers[name] for name in ESP_REGISTERS))
        writes += [words(address, sp - len(frame), sp + len(stack)), block, frame + stack]
    return writes


def esp_container(version, body, task_count=0, task_size=0, chip=ESP32_C3):
    uses_sha = version in (0x101, 0x103, 0x104)
    size = 4 * ESP_HEADER_WORDS[version] + sum(map(len, body)) + (32 if uses_sha else 4)
    writes = [words(*[size, chip << 16 | version, task_count, task_size, 0, 3][:ESP_HEADER_WORDS[version]]), *body]
    covered = b"".join(writes)
    return [*writes, hashlib.sha256(covered).digest() if uses_sha else words(zlib.crc32(covered))]


def esp_lines(writes):
    return ["================= CORE DUMP START =================",
            *lines_of(writes, 48, lambda data: base64.b64encode(data).decode()),
            "================= CORE DUMP END ================="]


def esp_panic_lines(registers, stack):
    names = {"pc": "MEPC", "s0": "S0/FP"}
    cells = [f"{names.get(name, name.upper()):8}: {registers[name]:#010x}  " for name in ESP_REGISTERS]
    cells += ["MSTATUS : 0x00001881  ", "MTVEC   : 0x40380001  ", "MCAUSE  : 0x00000007  ", "MTVAL   : 0x00000008  "]
    return [
        "Guru Meditation Error: Core  0 panic'ed (Store access fault). Exception was unhandled.", "",
        "Core  0 register dump:", *("".join(cells[at:at + 4]) for at in range(0, len(cells), 4)), "", "Stack memory:",
        *(f"{registers['sp'] + at:08x}: " + " ".join(f"{word:#010x}" for word in struct.unpack_from("<8I", stack, at))
          for at in range(0, len(stack), 32)), "", "Rebooting...", "Saved PC:0x40380862"]


def zephyr_writes(cpu, version, registers, pieces, kernel=b"", has_crc=False):
    writes = [
        b"ZE" + struct.pack("<HHBBI", 2, cpu, 5, has_crc, 0), b"A" + struct.pack("<HH", version, 4 * len(registers)),
        words(*registers), *([b"T" + struct.pack("<HH", 1, len(kernel)), kernel] if kernel else [])]
    for address, data in pieces:
        writes += [b"M\1\0" + words(address, address + len(data)), data]
    return writes + ([b"C\1\0" + words(zlib.crc32(b"".join(writes)))] if has_crc else [])


def zephyr_lines(writes):
    return [f"E: #CD:{line}" for line in ["BEGIN#", *lines_of(writes, 32, bytes.hex), "END#"]]


def zephyr_partition(writes):
    dump = b"".join(writes)
    return (b"CD" + struct.pack("<HIHHi", 1, len(dump), 0,
                                sum(dump) & 0xffff, 0)).ljust(32, b"\xff") + dump + b"\xff" * 99


def crash_catcher_writes(registers, pieces, has_floats=False):
    values = [registers[f"r{number}"] for number in range(13)]
    writes = [
        b"cC\3\0",
        words(has_floats),
        words(*values[:4]),
        words(*values[4:12]),
        words(values[12]),
        words(registers["sp"]),
        words(registers["lr"], registers["pc"], registers["xpsr"]),
        words(0, 0, 3), *([bytes(132)] if has_floats else [])]
    return writes + [write for address, data in pieces for write in (words(address, address + len(data)), data)]


def crash_catcher_lines(writes):
    return ["CRASH ENCOUNTERED", *lines_of(writes, 16, lambda data: data.hex().upper()), "", "End of dump"]
