#include "tests/truth/zcmp.h"

#include <err.h>
#include <unistd.h>

enum {
    RA = 1,
    SP = 2,
    A0 = 10,
    PC = 32,
};

static const uint8_t s_registers[] = {8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27};

/* The host is little-endian too. */
static void transfer(const struct recorder *recorder, bool is_store, uint64_t address, uint64_t *value, size_t size)
{
    off_t at = (off_t)(recorder->window.start + address);
    if ((is_store ? pwrite(recorder->memory, value, size, at) : pread(recorder->memory, value, size, at)) < 0)
        err(1, "the program's memory");
}

static void push_or_pop(const struct recorder *recorder, unsigned code, uint64_t *x)
{
    static const uint8_t base_adjustments[16] = {[4] = 16, 16, 16, 16, 32, 32, 32, 32, 48, 48, 48, 64};
    unsigned list = code >> 4 & 15;
    uint64_t adjustment = base_adjustments[list] + 16U * (code >> 2 & 3);
    bool is_push = code >> 8 == 0xb8;
    uint64_t address = x[SP] + (is_push ? 0 : adjustment);
    for (unsigned i = list == 15 ? 12 : list - 4; i-- > 0;)
        transfer(recorder, is_push, address -= 4, &x[s_registers[i]], 4);
    transfer(recorder, is_push, address - 4, &x[RA], 4);
    x[SP] += is_push ? -adjustment : adjustment;
    x[A0] = code >> 8 == 0xbc ? 0 : x[A0];
    x[PC] = code >> 8 >= 0xbc ? x[RA] : x[PC];
}

bool zcmp_execute(const struct recorder *recorder, struct machine_state *state)
{
    uint64_t *x = state->value, code = 0;
    if (recorder->cpu->model->family != FAMILY_RISCV || recorder->cpu->word_size != 4)
        return false;
    transfer(recorder, false, x[PC], &code, 2);
    uint64_t *first = &x[s_registers[code >> 7 & 7]], *second = &x[s_registers[code >> 2 & 7]];
    bool is_move = (code & 0xfc23) == 0xac22;
    if (!is_move && (code & 0xf903) != 0xb802)
        return false;
    x[PC] += 2;
    if (!is_move) {
        push_or_pop(recorder, (unsigned)code, x);
    } else if (code & 0x40) {
        x[A0] = *first;
        x[A0 + 1] = *second;
    } else {
        *first = x[A0];
        *second = x[A0 + 1];
    }
    return true;
}
