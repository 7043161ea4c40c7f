#include "unwind/code.h"

#include "arch/abi.h"
#include "base/cursor.h"

#include <string.h>

enum {
    FILE_WINDOW_ALIGNMENT = 4096,
};

void code_reader_begin(struct code_reader *reader, struct unspool_space *space, const struct unspool_memory *memory)
{
    reader->arch = unspool_space_arch(space);
    reader->space = space;
    reader->memory = memory;
    reader->window = (struct range){0};
    reader->refill_from = 0;
}

static bool view_file(struct code_reader *reader, uint64_t address)
{
    const struct unspool_module *module = space_module_at(reader->space, address);
    const struct module_segment *segment = module ? module_segment_at(module, address) : NULL;
    reader->file_mode = module ? module_layout(module)->code_mode : 0;
    reader->refill_from = 0;
    if (!segment || !(segment->permissions & UNSPOOL_EXECUTE))
        return false;
    /* Loops go backwards, so the window opens a little before. */
    uint64_t start = address - MIN(address - segment->range.start, address % FILE_WINDOW_ALIGNMENT);
    struct span bytes = module_file_bytes(module, start, address - start + INSTRUCTION_MAX_LENGTH + 1);
    if (bytes.size <= address - start)
        return false;
    reader->window = (struct range){start, start + bytes.size};
    reader->bytes = bytes.data;
    bool is_last = reader->window.end == segment->range.start + segment->file_size;
    reader->refill_from = reader->window.end - (is_last ? 0 : INSTRUCTION_MAX_LENGTH);
    return true;
}

static bool view_memory(struct code_reader *reader, uint64_t address)
{
    struct range mapping = {0, UINT64_MAX};
    if (space_code_at(reader->space, address, &mapping) == CODE_ABSENT)
        return false;
    size_t wanted = (size_t)MIN(sizeof reader->copy, mapping.end - address);
    size_t size = reader->memory->read(reader->memory->context, address, reader->copy, wanted);
    reader->window = (struct range){address, address + size};
    reader->bytes = reader->copy;
    reader->refill_from = reader->window.end - (size == sizeof reader->copy ? INSTRUCTION_MAX_LENGTH : 0);
    return size > 0;
}

/* A linker makes such a call of a direct one, and here it becomes that again. */
static void look_up_target(const struct code_reader *reader, struct code_point at, struct instruction *instruction)
{
    const struct unspool_arch *arch = reader->arch;
    const struct unspool_module *module = space_module_at(reader->space, at.address);
    const struct module_layout *layout = module ? module_layout(module) : NULL;
    size_t end = (size_t)instruction->table_entry * arch->address_size;
    if (!layout || end > layout->jump_table.size)
        return;
    uint64_t pointer =
        bytes_load(layout->jump_table.data + end - arch->address_size, arch->address_size, arch->big_endian);
    uint64_t target = arch_code_pointer(arch, arch_wrap(arch, pointer + layout->load_bias), at.mode).address;
    if (!range_holds(layout->text, target))
        return;
    instruction->target = target;
    instruction->flow = instruction_is_call(instruction) ? FLOW_CALL : FLOW_JUMP;
}

enum status code_decode(struct code_reader *reader, struct code_point at, struct instruction *out)
{
    const struct unspool_arch *arch = reader->arch;
    if (at.address & (arch->instruction_alignment - 1U))
        return code_refusal(reader, (struct location){at, true}, false) ? STATUS_UNSUPPORTED : STATUS_CORRUPT;
    bool in_window = at.address >= reader->window.start && at.address < reader->refill_from;
    if (!in_window && !view_file(reader, at.address) && !view_memory(reader, at.address))
        return STATUS_UNREADABLE;
    struct span code = {reader->bytes + (at.address - reader->window.start), (size_t)(reader->window.end - at.address)};
    at.mode = (at.mode & MODE_DECODER_MASK) | reader->file_mode;
    enum status status = arch->decode(arch, code, at, out);
    if (status == STATUS_OK && out->table_entry)
        look_up_target(reader, at, out);
    return status;
}

static size_t read_constant(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct code_reader *reader = context;
    struct span bytes = {0};
    if (range_holds(reader->window, address) && size <= reader->window.end - address) {
        bytes = (struct span){reader->bytes + (address - reader->window.start), (size_t)(reader->window.end - address)};
    } else {
        const struct unspool_module *module = space_module_at(reader->space, address);
        if (module)
            bytes = module_constant_bytes(module, address, size);
    }
    if (!bytes.data || bytes.size < size)
        return reader->memory->read(reader->memory->context, address, buffer, size);
    memcpy(buffer, bytes.data, size);
    return size;
}

struct unspool_memory code_as_memory(struct code_reader *reader)
{
    return (struct unspool_memory){read_constant, reader};
}

const char *code_refusal(const struct code_reader *reader, struct location location, bool has_table)
{
    const struct file_extension *known = reader->arch->elf_abi->extensions;
    const struct unspool_module *module =
        known && !has_table ? space_module_at(reader->space, location_lookup_address(location)) : NULL;
    uint32_t mode = location.at.mode | (module ? module_layout(module)->code_mode : 0);
    for (; known && known->mode; known++)
        if (known->refusal && (mode & known->mode))
            return known->refusal;
    return NULL;
}

/* A CPU with no indirect call copies the pc to the link register, and then jumps. */
static bool follows_link(struct code_reader *reader, struct code_point start, uint64_t after, struct instruction *jump)
{
    unsigned link = reader->arch->link;
    if (code_decode(reader, (struct code_point){start.address - jump->length, start.mode}, jump) != STATUS_OK ||
        jump->flow != FLOW_NEXT || jump->operation_count == 0 || jump->operations[0].kind != OPERATION_SET ||
        (uint64_t)jump->operations[0].immediate != after || jump->operations[jump->operation_count - 1].reg != link ||
        code_decode(reader, start, jump) != STATUS_OK)
        return false;
    jump->flow = FLOW_CALL_INDIRECT;
    jump->link = (uint8_t)link;
    return true;
}

enum status code_call_before(struct code_reader *reader, struct code_point after, struct code_point *start,
                             struct instruction *call)
{
    const uint8_t *lengths = reader->arch->call_lengths;
    enum status status = STATUS_UNREADABLE;
    for (size_t i = 0; i < sizeof reader->arch->call_lengths && lengths[i]; i++) {
        *start = (struct code_point){after.address - lengths[i], after.mode};
        enum status decoded = code_decode(reader, *start, call);
        if (decoded != STATUS_UNREADABLE && decoded != STATUS_UNSUPPORTED)
            status = STATUS_ABSENT;
        if (decoded != STATUS_OK || instruction_end(start->address, call) != after.address)
            continue;
        if (!instruction_is_call(call) && !(call->flow == FLOW_JUMP_INDIRECT && reader->arch->link != REGISTER_NONE &&
                                            follows_link(reader, *start, after.address, call)))
            continue;
        /* With instructions of many lengths, the tail of one call can read as another that leads nowhere. */
        if (call->flow == FLOW_CALL && call->target && space_code_at(reader->space, call->target, NULL) == CODE_ABSENT)
            continue;
        return STATUS_OK;
    }
    return status;
}
