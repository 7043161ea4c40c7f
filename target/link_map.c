#include "target/link_map.h"

#include "arch/abi.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "target/auxv.h"
#include "target/inspect.h"
#include "unwind/modules/files.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

enum {
    HEADER_LIMIT = 128,
    DYNAMIC_LIMIT = 512,
    MIPS_RLD_MAP_RELATIVE = 0x70000035, /* missing from older <elf.h> */
};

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
    for (const uint8_t *header = table + size; header > table;) {
        header -= step;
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
    AUTO_BUFFER struct buffer auxv = {0};
    if (!process_auxv(process, &auxv))
        return STATUS_SYSTEM;
    *headers = (struct loaded_headers){.address = auxv_value(arch, buffer_span(&auxv), AT_PHDR),
                                       .count = auxv_value(arch, buffer_span(&auxv), AT_PHNUM)};
    struct loaded_segment self;
    uint8_t header[sizeof(Elf64_Ehdr)];
    uint64_t header_size = arch->address_size == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
    if (loaded_segment(process, headers, PT_PHDR, &self) == STATUS_OK)
        headers->load_bias = headers->address - self.address;
    /* A static PIE has no PT_PHDR, but its entry point gives the bias away. */
    else if (read_elf_header(process, headers->address - header_size, header) == STATUS_OK)
        headers->load_bias = auxv_value(arch, buffer_span(&auxv), AT_ENTRY) - ELF_FIELD(arch, header, Ehdr, e_entry);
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

static int open_nothing(void *context, const struct unspool_mapping *mapping)
{
    (void)context, (void)mapping;
    errno = ENOENT;
    return -1;
}

/* A symbol of the dynamic linker, or 0. A core may have its table only in the file that the process's space has. */
static uint64_t linker_symbol(struct process *process, const char *name)
{
    uint64_t base = process_auxv_value(process, AT_BASE), address = 0;
    struct unspool_accessors accessors = {.memory = process_memory(process), .open_file = open_nothing};
    struct unspool_space *space;
    if (!base || unspool_space_create(process->cpu.arch, &accessors, NULL, &space) != UNSPOOL_OK)
        return 0;
    struct unspool_module *linker = NULL;
    if (unspool_space_add_loaded(space, "linker", base) == UNSPOOL_OK && (linker = unspool_space_module(space, 0)))
        address = module_exported_address(linker, name);
    if (!address && process->space && (linker = unspool_space_module_at(process->space, base)))
        address = module_exported_address(linker, name);
    unspool_space_destroy(space);
    return address;
}

/* MIPS keeps its dynamic section read-only, so there a tag points to the slot, which DT_DEBUG elsewhere is. */
enum status link_map_slot_in(struct process *process, struct loaded_segment dynamic, uint64_t load_bias, uint64_t *slot)
{
    const struct unspool_arch *arch = process->cpu.arch;
    uint64_t words[2 * DYNAMIC_LIMIT];
    size_t count = (size_t)MIN(dynamic.memory_size / arch->address_size, (uint64_t)COUNT_OF(words));
    TRY(process_read_words(process, dynamic.address, words, count));
    *slot = 0;
    for (size_t i = 0; i + 1 < count && words[i] != DT_NULL; i += 2) {
        uint64_t address = dynamic.address + i * arch->address_size;
        if (words[i] == DT_DEBUG && !*slot)
            *slot = address + arch->address_size;
        else if (arch->elf_abi->has_mips_dynamic_tags && words[i] == MIPS_RLD_MAP_RELATIVE)
            *slot = arch_wrap(arch, address + words[i + 1]);
        else if (arch->elf_abi->has_mips_dynamic_tags && words[i] == DT_MIPS_RLD_MAP)
            *slot = arch_wrap(arch, load_bias + words[i + 1]);
    }
    /* musl has a slot of its own, and does not fill that of a position-independent MIPS program. */
    uint64_t filled = 0;
    if (*slot && (!arch->elf_abi->has_mips_dynamic_tags ||
                  (process_read_words(process, *slot, &filled, 1) == STATUS_OK && filled)))
        return STATUS_OK;
    uint64_t own = linker_symbol(process, "_dl_debug_addr");
    *slot = own ? own : *slot;
    return *slot ? STATUS_OK : STATUS_ABSENT;
}

enum status link_map_slot(struct process *process, uint64_t *slot)
{
    struct loaded_headers headers;
    struct loaded_segment dynamic;
    TRY(loaded_program_headers(process, &headers));
    TRY(loaded_segment(process, &headers, PT_DYNAMIC, &dynamic));
    return link_map_slot_in(process, dynamic, headers.load_bias, slot);
}

static enum status enter_namespace(struct link_cursor *cursor, uint64_t rendezvous)
{
    enum {
        VERSION,
        MAP,
        BREAK,
        STATE,
        LINKER_BASE,
        NEXT
    };
    struct process *process = cursor->process;
    const struct unspool_arch *arch = process->cpu.arch;
    uint64_t words[NEXT];
    TRY(process_read_words(process, rendezvous, words, NEXT));
    cursor->rendezvous = rendezvous;
    cursor->next = words[MAP];
    cursor->address = cursor->next_rendezvous = 0;
    /* The version is an int, padded to a word. */
    uint32_t version = (uint32_t)(words[VERSION] >> (arch->big_endian ? arch->address_size * 8 - 32 : 0));
    if (version < 2)
        return STATUS_OK;
    return process_read_words(process, rendezvous + (uint64_t)NEXT * arch->address_size, &cursor->next_rendezvous, 1);
}

enum status link_map_read_entry(struct process *process, uint64_t address, struct link_entry *entry)
{
    uint64_t words[5];
    TRY(process_read_words(process, address, words, COUNT_OF(words)));
    *entry = (struct link_entry){words[0], words[1], words[2], words[3], words[4]};
    return STATUS_OK;
}

enum status link_map_begin(struct link_cursor *cursor, struct process *process, uint64_t slot)
{
    uint64_t rendezvous;
    *cursor = (struct link_cursor){.process = process};
    TRY(process_read_words(process, slot, &rendezvous, 1));
    /* musl's own slot leads nowhere until it has relocated itself. */
    if (rendezvous)
        cursor->trouble = enter_namespace(cursor, rendezvous);
    cursor->program = cursor->next;
    return STATUS_OK;
}

/* The links disagree while a list is being changed. */
static enum status take_entry(struct link_cursor *cursor, struct link_entry *entry)
{
    if (cursor->steps++ >= LIBRARY_LIMIT)
        return STATUS_OVER_BUDGET;
    TRY(link_map_read_entry(cursor->process, cursor->next, entry));
    if (entry->previous != cursor->address)
        return STATUS_CORRUPT;
    cursor->address = TAKE(cursor->next, entry->next);
    return STATUS_OK;
}

bool link_map_next(struct link_cursor *cursor, struct link_entry *entry, struct buffer *path)
{
    while (cursor->next || (cursor->next_rendezvous && ++cursor->namespaces < LIBRARY_NAMESPACE_LIMIT)) {
        bool is_entry = cursor->next != 0;
        enum status status =
            is_entry ? take_entry(cursor, entry) : enter_namespace(cursor, TAKE(cursor->next_rendezvous, 0));
        buffer_truncate(path, 0);
        if (status != STATUS_OK) {
            cursor->trouble = status;
            cursor->next = 0;
        } else if (is_entry && cursor->address != cursor->program &&
                   process_read_path(cursor->process, entry->name, path) == STATUS_OK && path->size) {
            return true;
        }
    }
    return false;
}
