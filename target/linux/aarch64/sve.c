#include "target/linux/aarch64/sve.h"

#include "arch/aarch64/aarch64.h"
#include "target/linux/ptrace.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

enum {
    NOTE_STREAMING_SVE = 0x40b,
};

struct header {
    uint32_t size;
    uint32_t size_limit;
    uint16_t length; /* of a vector, in bytes */
    uint16_t length_limit;
    uint16_t flags;
    uint16_t reserved;
};

struct state {
    struct header header;
    uint8_t bytes[REGSET_SIZE_LIMIT - sizeof(struct header)];
};

static size_t read_length(pid_t tid, struct state *state)
{
    size_t size = sizeof *state;
    return ptrace_get_regset(tid, NOTE_ARM_SVE, state, &size) ? sve_length((struct span){(uint8_t *)state, size}) : 0;
}

/* In streaming mode there is only a header. */
static bool state_read(pid_t tid, struct state *state)
{
    size_t size = sizeof state->bytes;
    return read_length(tid, state) &&
           (state->header.size > sizeof state->header || ptrace_get_regset(tid, NT_PRFPREG, state->bytes, &size));
}

bool sve_read(const struct target_cpu *cpu, pid_t tid, uint8_t *bytes, size_t *size)
{
    struct state state;
    if (!state_read(tid, &state))
        return false;
    *size = sve_arrange(cpu->arch, (struct span){(uint8_t *)&state, sizeof state},
                        (struct span){state.bytes, sizeof state.bytes}, bytes);
    return true;
}

static bool fits_plain_form(const uint8_t *bytes, struct sve_form form)
{
    for (size_t i = 0; i < form.control; i++)
        if (bytes[i] && (i >= SVE_VECTOR_COUNT * form.vector_size || i % form.vector_size >= SVE_PLAIN_VECTOR_SIZE))
            return false;
    return true;
}

/* A thread that has not used SVE is left that way if it can be. */
bool sve_write(const struct target_cpu *cpu, pid_t tid, const uint8_t *bytes)
{
    struct state state;
    struct sve_form described = sve_described_form(cpu->arch);
    bytes += sizeof state.header;
    if (!state_read(tid, &state))
        return false;
    if (!(state.header.flags & SVE_IN_OWN_FORM)) {
        memset(state.bytes, 0, sizeof state.bytes);
        if (fits_plain_form(bytes, described)) {
            sve_convert(state.bytes, sve_plain_form, bytes, described);
            return ptrace_set_regset(tid, NT_PRFPREG, state.bytes, sve_plain_form.control + 2 * SVE_CONTROL_SIZE);
        }
        state.header.flags |= SVE_IN_OWN_FORM;
    }
    struct sve_form form = sve_form_at(state.header.length);
    sve_convert(state.bytes, form, bytes, described);
    return ptrace_set_regset(tid, NOTE_ARM_SVE, &state, sizeof state.header + form.control + 2 * SVE_CONTROL_SIZE);
}

const struct unspool_arch *sve_describe(pid_t tid, const char **lldb_aliases)
{
    static struct variant {
        const struct unspool_arch *arch;
        const char *lldb_aliases;
    } variants[AARCH64_MAX_GRANULES + 1];
    struct state state;
    size_t length = read_length(tid, &state);
    struct variant *variant = &variants[length / 8];
    if (length && !variant->arch)
        variant->arch = aarch64_with_sve(length, &variant->lldb_aliases);
    *lldb_aliases = variant->lldb_aliases;
    return variant->arch;
}

bool sve_fetch_before_call(struct regcache *registers)
{
    struct header header;
    size_t size = sizeof header;
    if (ptrace_get_regset(registers->tid, NOTE_STREAMING_SVE, &header, &size) && (header.flags & SVE_IN_OWN_FORM)) {
        errno = EBUSY;
        return false;
    }
    return !(registers->cpu->features & 1U << AARCH64_FEATURE_SVE) || regcache_fetch(registers, NOTE_ARM_SVE);
}
