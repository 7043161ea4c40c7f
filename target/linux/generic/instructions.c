/* What watching by page protection must know of an instruction, beyond what the decoder says. */
#include "arch/instruction.h"
#include "target/linux/generic/port.h"

#include <string.h>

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

/* The decoder describes a store of vector registers, and a load differs from that in one bit. Thumb has ARM's bits,
 * with the upper half first. */
unsigned host_load_size(const struct target_cpu *cpu, struct span code, struct code_point at)
{
    const struct port *port = port_of(cpu);
    unsigned size = 0;
    for (size_t i = 0; i < COUNT_OF(port->load_bits) && port->load_bits[i] && size == 0 && code.size >= 4; i++)
        size = size_as_store(cpu->arch, code, at, port->load_bits[i] - (at.mode ? 16U : 0));
    return size;
}

bool host_reveals_step(const struct unspool_arch *arch, struct span code)
{
    (void)arch, (void)code;
    return false;
}
