#include "target/linux/arm/aarch32.h"

#include "arch/arm/arm.h"
#include "base/cursor.h"

bool aarch32_set_location(struct regcache *registers, struct code_point at)
{
    uint32_t status = arm_status_with_mode((uint32_t)port_word(registers, ARM_STATUS), at.mode);
    return port_set_word(registers, ARM_STATUS, status) && port_set_word(registers, ARM_PC, at.address);
}

/* ldr pc from the next aligned word. */
bool aarch32_encode_jump(uint64_t from, struct code_point to, struct host_code *code)
{
    uint32_t mode = to.mode & MODE_DECODER_MASK;
    unsigned gap = from % 4;
    *code = (struct host_code){.size = 8 + gap};
    bytes_store(code->bytes, 4, false, mode == ARM_MODE_THUMB ? 0xf000f8df | (gap ? 4U << 16 : 0) : 0xe51ff004);
    bytes_store(code->bytes + 4 + gap, 4, false, to.address | mode);
    return mode <= ARM_MODE_THUMB;
}

unsigned aarch32_call_length(struct regcache *registers)
{
    struct code_point at;
    return regcache_location(registers, &at) && (at.mode & ARM_MODE_THUMB) ? 2 : 4;
}

/* ORIG_r0, which an interrupt sets to -1. */
bool aarch32_first_argument(struct regcache *registers, uint64_t *value)
{
    *value = port_word(registers, AARCH32_GENERAL_SET_SIZE / 4 - 1);
    return *value != UINT32_MAX;
}

bool arm_thread_pointer(struct regcache *registers, uint64_t *pointer)
{
    const struct regset *set = regcache_fetch(registers, NOTE_ARM_TLS);
    if (set)
        *pointer = bytes_load(set->bytes, registers->cpu->arch->address_size, false);
    return set != NULL;
}

uint32_t arm_debug_control(enum point_kind kind, unsigned bytes)
{
    enum {
        ENABLED = 1,
        IN_USER_MODE = 2 << 1
    };
    static const uint8_t accesses[] = {[POINT_EXECUTE] = 0, [POINT_READ] = 1, [POINT_WRITE] = 2, [POINT_ACCESS] = 3};
    return bytes << 5 | (unsigned)accesses[kind] << 3 | IN_USER_MODE | ENABLED;
}
