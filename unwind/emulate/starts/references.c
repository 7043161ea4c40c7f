#include "unwind/emulate/starts/references.h"

#include "base/cursor.h"

#include <string.h>

enum {
    STRETCH = 8 << 10, /* the list covers two of these, so that there is always one before the address */
    RUN_UP = 48,
    BLOCK = 32 << 10, /* with the targets' own width, less than 64 KiB */
    BLOCK_MARGIN = 32,
    SCAN_REACH = 64 << 20,
    DECODING_SCAN_REACH = 2 << 20, /* where every instruction has to be decoded */
};

struct scan {
    struct emulator *emulator;
    struct instruction *instruction;
    uint8_t *called; /* a bit for each target */
    uint8_t *block;  /* room for some code, and a margin */
    uint64_t first;  /* of the targets that are wanted */
    uint32_t mode;
};

/* Decoding from a little earlier falls into step, and so tells an instruction from the middle of another. */
static bool starts_instruction(const struct scan *scan, uint64_t address)
{
    const struct unspool_module *module = code_module_at(scan->emulator->code, address);
    uint64_t at = MAX(address - MIN(address, (uint64_t)RUN_UP), module ? module_layout(module)->text.start : 0);
    while (at < address) {
        bool is_valid =
            code_decode(scan->emulator->code, (struct code_point){at, scan->mode}, scan->instruction) == STATUS_OK;
        at += is_valid ? scan->instruction->length : 1;
    }
    return at == address;
}

static unsigned consider(const struct scan *scan, uint64_t address)
{
    const struct instruction *instruction = scan->instruction;
    struct reference_list *list = &scan->emulator->references;
    if (code_decode(scan->emulator->code, (struct code_point){address, scan->mode}, scan->instruction) != STATUS_OK)
        return 0;
    unsigned length = instruction->length;
    bool is_call = instruction->flow == FLOW_CALL && instruction->target != instruction_end(address, instruction);
    /* A branch that stays close is found by the sweep for starts. */
    bool is_jump = instruction->flow == FLOW_JUMP &&
                   (scan->emulator->code->arch->long_branch_bytes[0] || instruction->target - address + 1024 > 2048);
    if ((is_call || is_jump) && instruction->target - scan->first < 2U * STRETCH) {
        /* One call says all that any number could. */
        uint16_t target = (uint16_t)(instruction->target - scan->first);
        uint8_t bit = (uint8_t)(is_call << target % 8);
        struct reference reference = {address, target, instruction->link, is_call, instruction->target_mode};
        if (list->count < list->capacity && !(scan->called[target / 8] & bit) &&
            (!is_call || !scan->emulator->code->arch->long_branch_bytes[0] || starts_instruction(scan, address))) {
            list->items[list->count++] = reference;
            scan->called[target / 8] |= bit;
        }
    }
    return length;
}

typedef uint8_t lanes __attribute__((vector_size(16)));

/* Whether any of 16 fields in a row has each of its two high bytes at most one above those of `lowest`. */
static bool may_hold_displacement(const uint8_t *fields, uint32_t lowest)
{
    lanes third, fourth;
    uint64_t halves[2];
    memcpy(&third, fields + 2, sizeof third);
    memcpy(&fourth, fields + 3, sizeof fourth);
    lanes excess = ((third - (uint8_t)(lowest >> 16)) | (fourth - (uint8_t)(lowest >> 24))) & 0xfe;
    lanes matches = (lanes)(excess == 0);
    memcpy(halves, &matches, sizeof halves);
    return halves[0] | halves[1];
}

/* A port that names the first bytes of its long branches ends each with a 32-bit displacement from its own end. */
static void scan_by_displacement(const struct scan *scan, uint64_t start, struct span code)
{
    const uint8_t *leads = scan->emulator->code->arch->long_branch_bytes;
    uint32_t first = (uint32_t)(scan->first - start - 4);
    for (size_t row = 2; row + 4 <= code.size; row += sizeof(lanes)) {
        if (!may_hold_displacement(code.data + row, first - (uint32_t)code.size))
            continue;
        for (size_t i = row; i < row + sizeof(lanes) && i + 4 <= code.size; i++) {
            if ((uint32_t)i + (uint32_t)bytes_load(code.data + i, 4, false) - first >= 2U * STRETCH)
                continue;
            for (size_t before = 1; before <= 2; before++)
                if (code.data[i - before] &&
                    memchr(leads, code.data[i - before], sizeof scan->emulator->code->arch->long_branch_bytes) &&
                    consider(scan, start + i - before) == before + 4)
                    break;
        }
    }
}

/* Each block repeats the last five bytes of the one before, so that every branch lies whole in one of them. */
static void scan_blocks(const struct scan *scan, const struct unspool_module *module, struct range range)
{
    for (uint64_t start = range.start; start + 5 < range.end; start += BLOCK - 5) {
        size_t size = (size_t)MIN((uint64_t)BLOCK, range.end - start);
        if (!module_stream_bytes(module, start, scan->block, size))
            return;
        memset(scan->block + size, 0, BLOCK_MARGIN);
        scan_by_displacement(scan, start, (struct span){scan->block, size});
    }
}

static void scan_module(const struct scan *scan, const struct unspool_module *module, uint64_t near)
{
    const struct unspool_arch *arch = scan->emulator->code->arch;
    struct range text = module_layout(module)->text;
    uint64_t reach = arch->long_branch_bytes[0] ? SCAN_REACH : DECODING_SCAN_REACH;
    uint64_t start = near - text.start > reach ? near - reach : text.start;
    const struct module_segment *segment = module_segment_at(module, start);
    uint64_t end = segment ? MIN(MIN(text.end, near + reach), segment->range.start + segment->file_size) : start;
    if (arch->long_branch_bytes[0]) {
        scan_blocks(scan, module, (struct range){start, end});
        return;
    }
    for (uint64_t address = start; address < end;) {
        unsigned length = consider(scan, address);
        address += MAX(length, arch->instruction_alignment);
    }
}

static bool fill_list(struct emulator *emulator, struct code_point at, uint64_t first)
{
    struct reference_list *list = &emulator->references;
    uint64_t key = site_cache_key(emulator->cache, FACT_REFERENCES, (struct code_point){first, at.mode});
    const struct unspool_module *module = code_module_at(emulator->code, at.address);
    if (!module || !range_holds(module_layout(module)->text, at.address))
        return false;
    key = memo_mix(key, module_layout(module)->text.start);
    if (list->key != key) {
        struct reference_list newer = *list;
        *list = emulator->older_references;
        emulator->older_references = newer;
    }
    if (list->key == key)
        return true;
    size_t mark = emulator->scratch->used;
    struct scan scan = {emulator,
                        ARENA_NEW(emulator->scratch, struct instruction, 1),
                        ARENA_NEW(emulator->scratch, uint8_t, 2 * STRETCH / 8),
                        ARENA_NEW(emulator->scratch, uint8_t, BLOCK + BLOCK_MARGIN),
                        first,
                        at.mode};
    if (!scan.instruction || !scan.called || !scan.block) {
        emulator->scratch->used = mark;
        return false;
    }
    memset(scan.called, 0, 2 * STRETCH / 8);
    list->key = key;
    list->count = 0;
    scan_module(&scan, module, MAX(first + STRETCH, module_layout(module)->text.start));
    emulator->scratch->used = mark;
    return true;
}

/* The reference with the highest target below `limit`, or the lowest at or above it; a call wins a tie. */
static const struct reference *nearest(const struct reference_list *list, uint32_t limit, bool below,
                                       struct range ignored)
{
    const struct reference *best = NULL;
    for (const struct reference *item = list->items; item < list->items + list->count; item++) {
        if ((item->target < limit) != below || (!item->is_call && range_holds(ignored, item->source)))
            continue;
        if (!best || (item->target == best->target ? item->is_call : (item->target > best->target) == below))
            best = item;
    }
    return best;
}

size_t references_near(struct emulator *emulator, struct code_point at, struct range ignored,
                       struct found_reference *found, size_t capacity)
{
    uint64_t first = at.address - at.address % STRETCH - STRETCH;
    if (!fill_list(emulator, at, first))
        return 0;
    uint32_t beyond = (uint32_t)(at.address - first) + 1;
    uint32_t limit = beyond;
    size_t count = 0;
    for (bool below = true; below;) {
        const struct reference *item =
            count + 1 < capacity ? nearest(&emulator->references, limit, true, ignored) : NULL;
        below = item != NULL;
        item = below ? item : nearest(&emulator->references, beyond, false, ignored);
        if (!item)
            break;
        limit = item->target;
        found[count++] = (struct found_reference){
            {item->source, at.mode}, {first + item->target, item->target_mode}, item->link, item->is_call};
    }
    return count;
}
