/* Whether a client has asked for the right trap. Without symbols gdb guesses between ARM and Thumb, and the wrong trap
 * is no trap at all: it runs as other instructions. */
#include "arch/arm/arm.h"
#include "base/cursor.h"
#include "target/linux/arm/aarch32.h"

enum {
    KIND_THUMB = 2,
    KIND_THUMB_WIDE = 3,
    KIND_ARM = 4,
    STACK_REACH = 64 << 10,
    STACK_CHUNK = 1024,
    SIDE_WORDS = 16,
    /* In Debian's C libraries, 7 of 371,000 places in ARM code are below the first on both sides, and none of 224,000
     * in Thumb code reaches the second on both. */
    FEWEST_POSSIBLE = 4,
    MANY_TYPICAL = 5,
};

/* How many words on each side of an address look like ARM instructions. */
struct census {
    unsigned possible[2]; /* unconditional, or NEON */
    unsigned typical[2];  /* unconditional arithmetic, loads and stores */
};

static bool take_census(const struct unspool_memory *memory, uint64_t address, struct census *census)
{
    uint8_t words[2 * SIDE_WORDS][4];
    *census = (struct census){0};
    if (!memory_read(memory, address - sizeof words / 2, words, sizeof words))
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        unsigned top = words[i][3];
        census->possible[i / SIDE_WORDS] += top >> 4 == 0xe || (top >= 0xf2 && top <= 0xf5);
        census->typical[i / SIDE_WORDS] += top >= 0xe0 && top <= 0xe5;
    }
    return true;
}

static bool decode(const struct unspool_arch *arch, const struct unspool_memory *memory, struct code_point at,
                   struct instruction *instruction)
{
    uint8_t bytes[4];
    struct span code = {bytes, memory->read(memory->context, at.address, bytes, sizeof bytes)};
    return arch->decode(arch, code, at, instruction) == STATUS_OK;
}

static bool follows_call(const struct unspool_arch *arch, const struct unspool_memory *memory, struct code_point at)
{
    struct instruction call;
    for (unsigned length = at.mode ? 2 : 4; length <= 4; length += 2)
        if (decode(arch, memory, (struct code_point){at.address - length, at.mode}, &call) && call.length == length &&
            (call.flow == FLOW_CALL || call.flow == FLOW_CALL_INDIRECT))
            return true;
    return false;
}

static bool holds_pointer(struct regcache *registers, const struct unspool_memory *memory, uint64_t pointer)
{
    if (port_word(registers, ARM_LR) == pointer)
        return true;
    uint8_t chunk[STACK_CHUNK];
    uint64_t sp = port_word(registers, ARM_SP);
    for (size_t done = 0, size = sizeof chunk; done < STACK_REACH && size == sizeof chunk; done += size) {
        size = memory->read(memory->context, sp + done, chunk, sizeof chunk);
        for (size_t at = 0; at + 4 <= size; at += 4)
            if (bytes_load(chunk + at, 4, false) == pointer)
                return true;
    }
    return false;
}

/* A return address carries its mode in its lowest bit. */
static bool returns_to(struct regcache *registers, const struct unspool_memory *memory, struct code_point at)
{
    return follows_call(registers->cpu->arch, memory, at) && holds_pointer(registers, memory, at.address | at.mode);
}

static bool find_mode(struct regcache *registers, const struct unspool_memory *memory, const struct census *census,
                      struct code_point *at)
{
    struct code_point pc;
    if (at->address % 4 != 0) {
        at->mode = ARM_MODE_THUMB;
        return true;
    }
    if (!registers)
        return false;
    if (regcache_location(registers, &pc) && pc.address == at->address) {
        at->mode = pc.mode & ARM_MODE_THUMB;
        return true;
    }
    at->mode = ARM_MODE_THUMB;
    if (returns_to(registers, memory, *at))
        return true;
    at->mode = 0;
    return census->typical[0] + census->typical[1] >= MANY_TYPICAL && returns_to(registers, memory, *at);
}

enum host_verdict aarch32_judge_trap_kind(const struct target_cpu *cpu, struct regcache *registers,
                                          const struct unspool_memory *memory, uint64_t address, unsigned *kind)
{
    struct census census;
    struct code_point at = {.address = address};
    struct instruction instruction;
    bool is_counted = take_census(memory, address, &census), asks_arm = *kind == KIND_ARM;
    if (*kind < KIND_THUMB || *kind > KIND_ARM)
        return HOST_KIND_SETTLED;
    if (find_mode(registers, memory, &census, &at)) {
        if (at.mode == 0)
            *kind = KIND_ARM;
        else if (asks_arm)
            *kind =
                decode(cpu->arch, memory, at, &instruction) && instruction.length == 4 ? KIND_THUMB_WIDE : KIND_THUMB;
        return HOST_KIND_SETTLED;
    }
    bool is_wrong = asks_arm ? MAX(census.possible[0], census.possible[1]) < FEWEST_POSSIBLE
                             : MIN(census.typical[0], census.typical[1]) >= MANY_TYPICAL;
    return is_counted && is_wrong ? HOST_KIND_WRONG : HOST_KIND_PLAUSIBLE;
}
