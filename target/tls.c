#include "target/tls.h"

#include "arch/abi.h"
#include "base/cleanup.h"
#include "target/inspect.h"
#include "target/link_map.h"

#include <elf.h>
#include <string.h>

enum {
    SLOTS_MINIMUM = 62, /* in a part of glibc's list of modules */
    LINKER_DATA_LIMIT = 64 << 10,
    LINK_MAP_WORDS = 320, /* more than either C library's whole structure */
};

struct lookup {
    struct process *process;
    const struct tls_abi *abi;
    uint64_t control_block;
    unsigned word;
};

/* The linker compiled this offset into the program, so it holds under any C library. */
static uint64_t program_block(const struct lookup *lookup, const struct loaded_segment *tls)
{
    uint64_t mask = tls->alignment ? tls->alignment - 1 : 0,
             header = (uint64_t)lookup->abi->header_words * lookup->word;
    if (lookup->abi->below)
        return lookup->control_block - tls->memory_size - ((-tls->address - tls->memory_size) & mask);
    return lookup->control_block + header + ((tls->address - header) & mask);
}

/* The private part of a link map differs between versions. But in all of them, for both libraries, it has a copy of
 * the TLS segment's address, file size, size and alignment, and the three words after those are what we need. */
static enum status read_tls_record(const struct lookup *lookup, uint64_t link_map, const struct loaded_segment *tls,
                                   uint64_t record[3])
{
    uint64_t words[LINK_MAP_WORDS];
    size_t count = LINK_MAP_WORDS;
    while (process_read_words(lookup->process, link_map, words, count) != STATUS_OK)
        count -= 8;
    for (size_t i = 0; i + 7 <= count; i++) {
        if (words[i] == tls->address && words[i + 1] == tls->file_size && words[i + 2] == tls->memory_size) {
            memcpy(record, words + i + 4, 3 * sizeof *record);
            return STATUS_OK;
        }
    }
    return STATUS_UNSUPPORTED;
}

static enum status read_word_at(const struct lookup *lookup, uint64_t base, int64_t index, uint64_t *word)
{
    return process_read_words(lookup->process, base + (uint64_t)index * lookup->word, word, 1);
}

/* Entry 0 of the vector is the count of modules. */
static enum status musl_block(const struct lookup *lookup, const uint64_t record[3], uint64_t *address)
{
    uint64_t vector, count, module = record[1];
    TRY(read_word_at(lookup, lookup->control_block, lookup->abi->musl_vector, &vector));
    TRY(read_word_at(lookup, vector, 0, &count));
    if (module == 0 || module > count)
        return STATUS_ABSENT;
    TRY(read_word_at(lookup, vector, (int64_t)module, address));
    *address -= lookup->abi->musl_entry_bias;
    return STATUS_OK;
}

/* glibc's list of modules has parts, each of a length, a link, and a generation and a link map for each module. */
static bool generation_in(const struct lookup *lookup, uint64_t part, uint64_t module, uint64_t link_map,
                          uint64_t *generation)
{
    uint64_t head[2], slot[2];
    for (; process_read_words(lookup->process, part, head, 2) == STATUS_OK; module -= head[0], part = head[1]) {
        if (head[0] < SLOTS_MINIMUM || head[0] > LIBRARY_LIMIT)
            return false;
        if (module >= head[0])
            continue;
        if (process_read_words(lookup->process, part + (2 + 2 * module) * lookup->word, slot, 2) != STATUS_OK)
            return false;
        *generation = slot[0];
        return slot[1] == link_map;
    }
    return false;
}

/* When a module was given its number. No symbol leads to the list in every version, but the linker's data does. */
static bool find_generation(const struct lookup *lookup, uint64_t module, uint64_t link_map, uint64_t *generation)
{
    struct process *process = lookup->process;
    struct link_entry linker = {.load_bias = process_auxv_value(process, AT_BASE)};
    struct loaded_headers headers;
    struct loaded_segment data;
    if ((linker.load_bias ? loaded_library_headers(process, &linker, &headers)
                          : loaded_program_headers(process, &headers)) != STATUS_OK ||
        loaded_segment(process, &headers, PT_LOAD, &data) != STATUS_OK)
        return false;
    size_t count = (size_t)MIN(data.memory_size, LINKER_DATA_LIMIT) / lookup->word;
    AUTO_FREE uint64_t *words = calloc(count + 1, sizeof *words);
    uint64_t start = data.address - data.address % lookup->word;
    for (size_t i = 0; words && i < count; i += LINK_MAP_WORDS)
        if (process_read_words(process, start + i * lookup->word, words + i, MIN(count - i, LINK_MAP_WORDS)) !=
            STATUS_OK)
            return false;
    /* The highest module number comes two words before, and a flag between. */
    for (size_t i = 2; words && i < count; i++)
        if (words[i - 2] >= module && words[i - 2] <= LIBRARY_LIMIT &&
            generation_in(lookup, words[i], module, link_map, generation))
            return true;
    return false;
}

/* A module has a fixed offset, or else a block that each thread allocates on first use. The vector's entries have two
 * words; entry -1 is its length, and entry 0 its generation. An entry of an older generation than the module's is for
 * one that has been closed. */
static enum status glibc_block(const struct lookup *lookup, uint64_t link_map, const uint64_t record[3],
                               uint64_t *address)
{
    const struct tls_abi *abi = lookup->abi;
    int64_t offset = sign_extend(record[1], lookup->word * 8);
    if (offset > 0 || (offset == 0 && !abi->below && abi->header_words == 0)) {
        *address = lookup->control_block + (uint64_t)(abi->below ? -offset : offset);
        return STATUS_OK;
    }
    uint64_t vector, length, module = record[2];
    TRY(read_word_at(lookup, lookup->control_block, abi->glibc_vector, &vector));
    TRY(read_word_at(lookup, vector, -2, &length));
    if (module == 0 || module > length)
        return STATUS_ABSENT;
    uint64_t thread_generation, module_generation;
    TRY(read_word_at(lookup, vector, 0, &thread_generation));
    if (find_generation(lookup, module, link_map, &module_generation) && thread_generation < module_generation)
        return STATUS_ABSENT;
    TRY(read_word_at(lookup, vector, (int64_t)(module * 2), address));
    return *address == 0 || sign_extend(*address, lookup->word * 8) == -1 ? STATUS_ABSENT : STATUS_OK;
}

static bool runs_on_musl(struct process *process, const struct loaded_headers *program)
{
    struct loaded_segment interpreter;
    AUTO_BUFFER struct buffer path = {0};
    return loaded_segment(process, program, PT_INTERP, &interpreter) == STATUS_OK &&
           process_read_path(process, interpreter.address, &path) == STATUS_OK && strstr(path.data, "ld-musl");
}

static enum status find_block(const struct lookup *lookup, uint64_t link_map, uint64_t *address)
{
    struct process *process = lookup->process;
    struct loaded_headers program, library;
    struct loaded_segment tls, dynamic = {0};
    struct link_entry entry = {0};
    TRY(loaded_program_headers(process, &program));
    if (link_map)
        TRY(link_map_read_entry(process, link_map, &entry));
    if (loaded_segment(process, &program, PT_DYNAMIC, &dynamic) == STATUS_UNREADABLE)
        return STATUS_UNREADABLE;
    if (!link_map || entry.dynamic == dynamic.address) {
        TRY(loaded_segment(process, &program, PT_TLS, &tls));
        *address = program_block(lookup, &tls);
        return STATUS_OK;
    }
    uint64_t record[3];
    TRY(loaded_library_headers(process, &entry, &library));
    TRY(loaded_segment(process, &library, PT_TLS, &tls));
    TRY(read_tls_record(lookup, link_map, &tls, record));
    return runs_on_musl(process, &program) ? musl_block(lookup, record, address)
                                           : glibc_block(lookup, link_map, record, address);
}

enum status tls_block_address(struct thread *thread, uint64_t link_map, uint64_t *address)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    if (!arch->linux_abi)
        return STATUS_UNSUPPORTED;
    struct lookup lookup = {.process = thread->process, .abi = &arch->linux_abi->tls, .word = arch->address_size};
    uint64_t pointer;
    if (!thread_pointer(thread, &pointer))
        return STATUS_UNREADABLE;
    if (pointer == 0)
        return STATUS_ABSENT;
    lookup.control_block = pointer - lookup.abi->pointer_bias;
    TRY(find_block(&lookup, link_map, address));
    *address = arch_wrap(arch, *address);
    return STATUS_OK;
}
