"""Just enough ELF to find a program's entry and to take its tables and symbols away without moving anything."""
import struct
from collections import namedtuple

Section = namedtuple("Section", "name type address offset size header")
Segment = namedtuple("Segment", "type offset address size header")

PT_LOAD, SHT_NOBITS, EM_PPC64, EM_ARM = 1, 8, 21, 40
PT_GNU_EH_FRAME, PT_GNU_SFRAME, PT_ARM_EXIDX = 0x6474e550, 0x6474e554, 0x70000001
TABLES = (".eh_frame", ".debug_", ".sframe", ".gcc_except_table", ".ARM.exidx", ".ARM.extab", ".PARISC.unwind", ".pdr",
          ".gnu_debug")
SYMBOLS = (".symtab", ".strtab")


class Elf:
    def __init__(self, path):
        self.data = bytearray(path.read_bytes())
        self.order = "<" if self.data[5] == 1 else ">"
        self.wide = self.data[4] == 2
        (self.machine, _, self.entry, segments_at, sections_at, self.flags, _, segment_size, segment_count,
         self.section_size, section_count, names_index) = self.unpack("HIWWWIHHHHHH", 18)
        self.segments = [self.segment(segments_at + i * segment_size) for i in range(segment_count)]
        headers = [sections_at + i * self.section_size for i in range(section_count)]
        names_at = self.unpack("IIWWW", headers[names_index])[4]
        self.sections = [self.section(header, names_at) for header in headers]

    def unpack(self, layout, offset):
        """As struct does, with W for a word of the file's class."""
        return struct.unpack_from(self.order + layout.replace("W", "Q" if self.wide else "I"), self.data, offset)

    def segment(self, header):
        kind, offset, address, _, size = self.unpack("I4xWWWW" if self.wide else "IWWWW", header)
        return Segment(kind, offset, address, size, header)

    def section(self, header, names_at):
        name, kind, _, address, offset, size = self.unpack("IIWWWW", header)
        name += names_at
        return Section(self.data[name:self.data.index(0, name)].decode(), kind, address, offset, size, header)

    def entry_offset(self):
        """How far the first instruction lies from the first mapped page."""
        loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        entry = self.entry
        if self.machine == EM_PPC64 and self.flags & 3 != 2:
            holder = next(load for load in loads if 0 <= entry - load.address < load.size)
            entry, = self.unpack("W", holder.offset + entry - holder.address)
        return (entry & ~1 if self.machine == EM_ARM else entry) - (loads[0].address & ~0xfff)

    def erase(self, offset, size):
        self.data[offset:offset + size] = bytes(size)

    def remove_sections(self, prefixes):
        for section in self.sections:
            if section.name.startswith(prefixes):
                if section.type != SHT_NOBITS:
                    self.erase(section.offset, section.size)
                self.erase(section.header, self.section_size)

    def remove_tables(self):
        """From the loaded image too. The build id changes, so that no debug file can bring them back."""
        self.remove_sections(TABLES)
        kinds = (PT_GNU_EH_FRAME, PT_GNU_SFRAME) + ((PT_ARM_EXIDX,) if self.machine == EM_ARM else ())
        for segment in self.segments:
            if segment.type in kinds:
                self.erase(segment.header, 56 if self.wide else 32)
        for section in self.sections:
            if section.name == ".note.gnu.build-id":
                self.data[section.offset + section.size - 1] ^= 0xff

    def strip(self):
        self.remove_sections(SYMBOLS)
