/* Which trap to plant, where the code may be ARM or Thumb. A client without symbols can only guess, and the wrong trap
 * is no trap at all: it runs as other instructions. */
#include "target/linux/arm/aarch32.h"

#include <sys/auxv.h>

enum {
    KIND_THUMB = 2,
    KIND_THUMB_WIDE = 3,
    KIND_ARM = 4,
    FIRST_WIDE = 0xe800,
    LOOK_BACK = 8, /* halfwords, which hold an IT instruction and all that it can govern */
    ALWAYS = 0xe,
    MANY_ALWAYS = 2,
};

/* No coprocessor instruction begins with 0xec0: not in ARM, not as the first half of a wide Thumb instruction, and not
 * in a CPU without those, where an odd one is an undefined suffix of BLX. */
static const uint16_t over_narrow[] = {0xde01, 0xec01}, over_wide[] = {0xec01, 0xec01};

/* Whether the halfword at `here` and the next may both lie in one IT block, in which an undefined instruction can be
 * skipped like any other, by its own length. */
static bool may_share_it_block(const uint16_t *here)
{
    for (const uint16_t *it = here - LOOK_BACK; it < here; it++) {
        if (*it >> 8 != 0xbf || !(*it & 0xf))
            continue;
        const uint16_t *next = it + 1;
        int left = 4 - __builtin_ctz(*it);
        for (; next < here; left--)
            next += *next >= FIRST_WIDE ? 2 : 1;
        if (next == here && left >= 2)
            return true;
    }
    return false;
}

static bool looks_like_arm(const uint16_t *here)
{
    unsigned count = 0;
    for (const uint16_t *high = here - LOOK_BACK + 1; high <= here + 1; high += 2)
        count += *high >> 12 == ALWAYS && *high < 0xec00;
    return count >= MANY_ALWAYS;
}

/* Before ARMv7, each half of a call is an instruction. */
static bool has_wide_thumb(void)
{
    const char *platform = (const char *)getauxval(AT_PLATFORM);
    return !platform || platform[0] != 'v' || platform[1] >= '7';
}

bool aarch32_choose_trap(const struct target_cpu *cpu, const struct unspool_memory *memory, uint64_t address,
                         unsigned kind, struct trap_choice *choice)
{
    const struct unspool_arch *arch = cpu->arch;
    uint16_t code[LOOK_BACK + 2] = {0}, *here = code + LOOK_BACK;
    if (kind != 0 && (kind < KIND_THUMB || kind > KIND_ARM))
        return true;
    if (!memory_read(memory, address - LOOK_BACK * sizeof *code, code, sizeof code))
        (void)!memory_read(memory, address, here, sizeof *here);
    bool is_wide = *here >= FIRST_WIDE;
    struct span thumb = arch->breakpoint(arch, is_wide && has_wide_thumb() ? KIND_THUMB_WIDE : KIND_THUMB, 0);
    choice->code = thumb;
    if (address % 4 != 0)
        return true;
    if (!is_wide && may_share_it_block(here)) {
        bool is_arm = looks_like_arm(here);
        if (!is_arm || kind != KIND_ARM)
            return !is_arm && kind != KIND_ARM;
    }
    *choice = (struct trap_choice){{(const uint8_t *)(is_wide ? over_wide : over_narrow), sizeof over_wide},
                                   {arch->breakpoint(arch, KIND_ARM, 0), thumb}};
    return true;
}
