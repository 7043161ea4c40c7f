#include "stub/inspect/libraries.h"

#include "base/cursor.h"
#include "target/linux/proc.h"

#include <elf.h>
#include <limits.h>
#include <string.h>

enum {
    HEADER_LIMIT = 128,
    DYNAMIC_LIMIT = 512,
    WORD_BATCH = 64,
    MIPS_RLD_MAP_RELATIVE = 0x70000035, /* missing from older <elf.h> */
};

enum status process_read_words(struct process *process, uint64_t address, uint64_t *words, size_t count)
{
    const struct unspool_arch *arch = process->cpu.arch;
    size_t word = arch->address_size;
    uint8_t bytes[WORD_BATCH * sizeof *words];
    for (size_t done = 0; done < count;) {
        size_t batch = MIN(count - done, (size_t)WORD_BATCH);
        if (process_read(process, arch_wrap(arch, address + done * word), bytes, batch * word) != batch * word)
            return STATUS_UNREADABLE;
        for (size_t i = 0; i < batch; i++)
            words[done++] = bytes_load(bytes + i * word, word, arch->big_endian);
    }
    return STATUS_OK;
}

enum status process_read_path(struct process *process, uint64_t address, struct buffer *path)
{
    char piece[256];
    for (size_t done = 0; done < PATH_MAX; done += sizeof piece) {
        size_t size = process_read(process, address + done, piece, sizeof piece), length = strnlen(piece, size);
        buffer_add(path, piece, length);
        if (length < size)
            return path->failed ? STATUS_NO_MEMORY : STATUS_OK;
        if (size < sizeof piece)
            return STATUS_UNREADABLE;
    }
    return STATUS_OVER_BUDGET;
}

/* A member of an ELF structure, in whichever class the process has. */
#define ELF_FIELD(arch, bytes, type, member)                                                         \
    ((arch)->address_size == 8 ? bytes_load((bytes) + offsetof(Elf64_##type, member),                \
                                            sizeof(((Elf64_##type *)0)->member), (arch)->big_endian) \
                               : bytes_load((bytes) + offsetof(Elf32_##type, member),                \
                                            sizeof(((Elf32_##type *)0)->member), (arch)->big_endian))

enum status loaded_segment(struct process *process, const struct loaded_headers *headers, uint32_t type,
                           struct loaded_segment *segment)
{
    const struct unspool_arch *arch = process->cpu.arch;
    uint8_t table[HEADER_LIMIT * sizeof(Elf64_Phdr)];
    size_t step = arch->address_size == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    size_t size = (size_t)MIN(headers->count, (uint64_t)HEADER_LIMIT) * step;
    if (process_read(process, headers->address, table, size) != size)
        return STATUS_UNREADABLE;
    for (const uint8_t *header = table; header < table + size; header += step) {
        if (ELF_FIELD(arch, header, Phdr, p_type) != type)
            continue;
        *segment = (struct loaded_segment){
            .address = arch_wrap(arch, headers->load_bias + ELF_FIELD(arch, header, Phdr, p_vaddr)),
            .file_size = ELF_FIELD(arch, header, Phdr, p_filesz),
            .memory_size = ELF_FIELD(arch, header, Phdr, p_memsz),
            .alignment = ELF_FIELD(arch, header, Phdr, p_align),
        };
        return STATUS_OK;
    }
    return STATUS_ABSENT;
}

static enum status read_elf_header(struct process *process, uint64_t address, uint8_t bytes[sizeof(Elf64_Ehdr)])
{
    if (process_read(process, address, bytes, sizeof(Elf64_Ehdr)) != sizeof(Elf64_Ehdr))
        return STATUS_UNREADABLE;
    return memcmp(bytes, ELFMAG, SELFMAG) == 0 ? STATUS_OK : STATUS_CORRUPT;
}

enum status loaded_program_headers(struct process *process, struct loaded_headers *headers)
{
    const struct unspool_arch *arch = process->cpu.arch;
    pid_t tid = process_live_tid(process);
    uint64_t entry;
    *headers = (struct loaded_headers){0};
    if (!proc_auxv_value(tid, arch->address_size, AT_PHDR, &headers->address) ||
        !proc_auxv_value(tid, arch->address_size, AT_PHNUM, &headers->count))
        return STATUS_SYSTEM;
    struct loaded_segment self;
    uint8_t header[sizeof(Elf64_Ehdr)];
    uint64_t header_size = arch->address_size == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
    if (loaded_segment(process, headers, PT_PHDR, &self) == STATUS_OK)
        headers->load_bias = headers->address - self.address;
    /* A static PIE has no PT_PHDR, but its entry point gives the bias away. */
    else if (read_elf_header(process, headers->address - header_size, header) == STATUS_OK &&
             proc_auxv_value(tid, arch->address_size, AT_ENTRY, &entry))
        headers->load_bias = entry - ELF_FIELD(arch, header, Ehdr, e_entry);
    return STATUS_OK;
}

/* Linkers put a shared object's ELF header at its address 0. */
enum status loaded_library_headers(struct process *process, const struct link_entry *library,
                                   struct loaded_headers *headers)
{
    const struct unspool_arch *arch = process->cpu.arch;
    uint8_t header[sizeof(Elf64_Ehdr)];
    TRY(read_elf_header(process, library->load_bias, header));
    *headers = (struct loaded_headers){.address = library->load_bias + ELF_FIELD(arch, header, Ehdr, e_phoff),
                                       .count = ELF_FIELD(arch, header, Ehdr, e_phnum),
                                       .load_bias = library->load_bias};
    return STATUS_OK;
}

/* MIPS keeps its dynamic section read-only, so there a tag points to the slot, which DT_DEBUG elsewhere is. */
enum status libraries_rendezvous_slot(struct process *process, uint64_t *slot)
{
    const struct unspool_arch *arch = process->cpu.arch;
    struct loaded_headers headers;
    struct loaded_segment dynamic;
    TRY(loaded_program_headers(process, &headers));
    TRY(loaded_segment(process, &headers, PT_DYNAMIC, &dynamic));
    uint64_t words[2 * DYNAMIC_LIMIT];
    size_t count = (size_t)MIN(dynamic.memory_size / arch->address_size, (uint64_t)COUNT_OF(words));
    TRY(process_read_words(process, dynamic.address, words, count));
    *slot = 0;
    for (size_t i = 0; i + 1 < count && words[i] != DT_NULL; i += 2) {
        uint64_t address = dynamic.address + i * arch->address_size;
        if (words[i] == DT_DEBUG && !*slot)
            *slot = address + arch->address_size;
        else if (arch->elf_machine == EM_MIPS && words[i] == MIPS_RLD_MAP_RELATIVE)
            *slot = arch_wrap(arch, address + words[i + 1]);
        else if (arch->elf_machine == EM_MIPS && words[i] == DT_MIPS_RLD_MAP)
            *slot = arch_wrap(arch, headers.load_bias + words[i + 1]);
    }
    return *slot ? STATUS_OK : STATUS_ABSENT;
}

enum status libraries_read_namespace(struct process *process, uint64_t rendezvous, struct link_namespace *list)
{
    enum {
        VERSION,
        MAP,
        BREAK,
        STATE,
        LINKER_BASE,
        NEXT
    };
    const struct unspool_arch *arch = process->cpu.arch;
    uint64_t words[NEXT];
    TRY(process_read_words(process, rendezvous, words, NEXT));
    *list = (struct link_namespace){.first = words[MAP]};
    /* The version is an int, padded to a word. */
    uint32_t version = (uint32_t)(words[VERSION] >> (arch->big_endian ? arch->address_size * 8 - 32 : 0));
    if (version < 2)
        return STATUS_OK;
    return process_read_words(process, rendezvous + (uint64_t)NEXT * arch->address_size, &list->next, 1);
}

enum status libraries_read_entry(struct process *process, uint64_t address, struct link_entry *entry)
{
    uint64_t words[5];
    TRY(process_read_words(process, address, words, COUNT_OF(words)));
    *entry = (struct link_entry){words[0], words[1], words[2], words[3], words[4]};
    return STATUS_OK;
}
