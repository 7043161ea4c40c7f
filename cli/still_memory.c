#include "cli/still_memory.h"

#include "arch/arch.h"
#include "base/cursor.h"
#include "target/inspect.h"
#include "target/space.h"
#include "unwind/modules/files.h"
#include "unwind/modules/regions.h"

#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_SIZE = 1024,
    POINTED_SIZE = 256,          /* the most of a string that is shown, or a small object */
    POINTED_BLOCK_LIMIT = 4096,  /* for one stop */
    FRAME_SIZE_LIMIT = 64 << 10, /* of what is copied before it is known to be needed */
};

struct block {
    size_t size;
    uint8_t bytes[BLOCK_SIZE];
};

struct taking {
    struct still_memory *still;
    const struct unspool_arch *arch;
    ARRAY(struct range) ranges; /* that have been copied, and whose words are to be followed */
    struct map followed;
    size_t block_limit;
};

static uint64_t key_of(uint64_t address)
{
    return address / BLOCK_SIZE + 1;
}

static bool is_constant(const struct still_memory *still, uint64_t address)
{
    struct unspool_mapping region;
    return space_region_at(still->process->space, address, &region) && region.path &&
           !(region.permissions & UNSPOOL_WRITE);
}

/* A guess must not bring in the pages of a mapped file, such as a database's. */
static bool is_worth_copying(const struct still_memory *still, uint64_t address)
{
    struct unspool_mapping region;
    return space_region_at(still->process->space, address, &region) && (region.permissions & UNSPOOL_WRITE) &&
           (!region.path || region.path[0] != '/' || space_known_module_at(still->process->space, address));
}

static void copy_block(struct still_memory *still, uint64_t address)
{
    struct unspool_memory memory = process_memory(still->process);
    struct block *block = map_get(&still->blocks, key_of(address)) ? NULL : malloc(sizeof *block);
    if (!block)
        return;
    block->size = memory.read(memory.context, address - address % BLOCK_SIZE, block->bytes, BLOCK_SIZE);
    if (!map_put(&still->blocks, key_of(address), block))
        free(block);
}

static void copy_range(struct taking *taking, struct range range)
{
    for (uint64_t address = range.start - range.start % BLOCK_SIZE; address < range.end; address += BLOCK_SIZE)
        if (is_worth_copying(taking->still, address))
            copy_block(taking->still, address);
    (void)!ARRAY_ADD(&taking->ranges, range);
}

static void follow(struct taking *taking, uint64_t pointer)
{
    if (taking->still->blocks.count < taking->block_limit && is_worth_copying(taking->still, pointer) &&
        !map_get(&taking->followed, pointer) && map_put(&taking->followed, pointer, taking))
        copy_range(taking, (struct range){pointer, pointer + POINTED_SIZE});
}

static void follow_words(struct taking *taking, struct range range)
{
    size_t size = taking->arch->address_size;
    for (uint64_t address = range.start - range.start % size; address < range.end; address += size) {
        const struct block *block = map_get(&taking->still->blocks, key_of(address));
        if (block && address % BLOCK_SIZE + size <= block->size)
            follow(taking, bytes_load(block->bytes + address % BLOCK_SIZE, size, taking->arch->big_endian));
    }
}

/* With the red zone, and the arguments that were passed on the stack. */
static void copy_frame(struct taking *taking, const struct value_frame *frame)
{
    uint64_t sp = frame->registers.value[taking->arch->sp], cfa = frame->has_cfa ? frame->cfa : sp;
    uint64_t low = MIN(sp, cfa), size = MIN(MAX(sp, cfa) - low, (uint64_t)FRAME_SIZE_LIMIT);
    if (registers_has(&frame->registers, taking->arch->sp) && low >= POINTED_SIZE)
        copy_range(taking, (struct range){low - taking->arch->red_zone, low + size + 8U * taking->arch->address_size});
}

static void forget_blocks(struct still_memory *still)
{
    void *block;
    for (size_t position = 0; (block = map_next(&still->blocks, &position));)
        free(block);
    map_free(&still->blocks);
}

void still_memory_take(struct still_memory *still, struct process *process, const struct value_frame *frames,
                       size_t count, unsigned depth)
{
    struct taking taking = {still, .arch = unspool_space_arch(process->space)};
    forget_blocks(still);
    still->process = process;
    still->was_lacking = false;
    for (size_t i = 0; i < count; i++)
        copy_frame(&taking, &frames[i]);
    for (size_t i = 0; i < still->lacked.count; i++)
        if (!space_is_device(process->space, still->lacked.items[i]))
            copy_block(still, still->lacked.items[i]);
    taking.block_limit = still->blocks.count + POINTED_BLOCK_LIMIT;
    size_t next = 0, end = taking.ranges.count;
    for (size_t i = 0; i < count; i++)
        FOR_EACH_BIT (reg, frames[i].registers.known)
            follow(&taking, frames[i].registers.value[reg]);
    for (; depth > 0; depth--, end = taking.ranges.count)
        while (next < end)
            follow_words(&taking, taking.ranges.items[next++]);
    free(taking.ranges.items);
    map_free(&taking.followed);
}

/* What is lacking is read as it now is, which leads on to whatever else the value will need. */
static size_t read_in_block(struct still_memory *still, uint64_t address, void *bytes, size_t size)
{
    struct unspool_memory memory = process_memory(still->process);
    struct unspool_mapping region;
    const struct block *block = map_get(&still->blocks, key_of(address));
    size_t offset = (size_t)(address % BLOCK_SIZE);
    size = MIN(size, BLOCK_SIZE - offset);
    if (block) {
        size = MIN(size, block->size - MIN(offset, block->size));
        memcpy(bytes, block->bytes + offset, size);
        return size;
    }
    if (!space_region_at(still->process->space, address, &region) || !region.permissions)
        return 0;
    if (!is_constant(still, address)) {
        still->was_lacking = true;
        (void)!ARRAY_ADD(&still->lacked, address);
    }
    return memory.read(memory.context, address, bytes, size);
}

size_t still_memory_read(void *context, uint64_t address, void *bytes, size_t size)
{
    size_t done = 0;
    for (size_t count = 1; done < size && count; done += count)
        count = read_in_block(context, address + done, (uint8_t *)bytes + done, size - done);
    return done;
}

void still_memory_free(struct still_memory *still)
{
    forget_blocks(still);
    free(still->lacked.items);
}
