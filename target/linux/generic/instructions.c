/* What watching by page protection must know of an instruction, beyond what the decoder says. */
#include "arch/instruction.h"
#include "target/linux/host.h"

#include <elf.h>
#include <string.h>

/* The decoder describes a store of vector registers, and a load differs from that in one bit. Thumb has ARM's bits,
 * with the upper half first. */
static const struct {
    uint16_t machine;
    uint8_t bit;
} load_bits[] = {{EM_AARCH64, 22}, {EM_ARM, 20}, {EM_ARM, 21}};

static unsigned size_as_store(const struct unspool_arch *arch, struct span code, struct code_point at, unsigned bit)
{
    uint8_t bytes[4];
    struct instruction store;
    unsigned size = 0;
    memcpy(bytes, code.data, sizeof bytes);
    bytes[bit / 8] &= (uint8_t) ~(1U << bit % 8);
    if (arch->decode(arch, (struct span){bytes, sizeof bytes}, at, &store) != STATUS_OK)
        return 0;
    for (size_t i = 0; i < store.operation_count; i++)
        size += store.operations[i].kind == OPERATION_SCRIBBLE ? store.operations[i].size : 0;
    return size;
}

unsigned host_load_size(const struct unspool_arch *arch, struct span code, struct code_point at)
{
    unsigned size = 0;
    for (size_t i = 0; i < COUNT_OF(load_bits) && size == 0 && code.size >= 4; i++)
        if (load_bits[i].machine == arch->elf_machine)
            size = size_as_store(arch, code, at, load_bits[i].bit - (at.mode ? 16U : 0));
    return size;
}

bool host_reveals_step(const struct unspool_arch *arch, struct span code)
{
    (void)arch, (void)code;
    return false;
}
