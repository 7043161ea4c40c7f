/* Stops at every instruction of registering and cancelling blocks, by x86's trap flag, and reads the list each time. */
#include "check.h"

#include <signal.h>
#include <string.h>
#include <unspool.h>
#include <unspool/jit.h>
#include <x86intrin.h>

enum {
    BLOCK_COUNT = 3,
    TRAP_FLAG = 0x100,
};

static struct unspool_self *self;
static struct unspool_jit_block blocks[BLOCK_COUNT];
static volatile unsigned before, after, stops, stops_after;

static uintptr_t code_of(unsigned index)
{
    return 0x1000 * (index + 1);
}

static unsigned visible_blocks(void)
{
    struct unspool_self_walk walk;
    struct unspool_symbol symbol;
    unsigned mask = 0;
    CHECK(unspool_self_refresh(self) == UNSPOOL_OK && unspool_self_begin(self, NULL, &walk));
    for (unsigned i = 0; i < BLOCK_COUNT; i++)
        if (unspool_space_symbol(walk.space, code_of(i), &symbol) == UNSPOOL_OK && strcmp(symbol.name, "name") == 0)
            mask |= 1U << i;
    unspool_self_finish(&walk);
    return mask;
}

/* A handler may refresh here only because what it interrupts holds no lock of the C library's. */
static void check_list(int number)
{
    (void)number;
    unsigned mask = visible_blocks();
    CHECK(mask == after || (mask == before && stops_after == 0));
    stops++;
    stops_after += mask == after;
}

static FRAME void step_through(void (*change)(struct unspool_jit_block *), unsigned index)
{
    before = after;
    after ^= 1U << index;
    stops = stops_after = 0;
    __writeeflags(__readeflags() | TRAP_FLAG);
    change(&blocks[index]);
    __writeeflags(__readeflags() & ~(unsigned long)TRAP_FLAG);
    CHECK(stops > stops_after && stops_after > 0);
}

int main(void)
{
    static const struct unspool_jit_procedure procedure = {0, UNSPOOL_JIT_INFO(UNSPOOL_JIT_EMULATE, 0)};
    CHECK(unspool_self_create(NULL, &self) == UNSPOOL_OK &&
          sigaction(SIGTRAP, &(struct sigaction){.sa_handler = check_list}, NULL) == 0);
    for (unsigned i = 0; i < BLOCK_COUNT; i++) {
        blocks[i] = (struct unspool_jit_block){NULL, NULL, (void *)code_of(i), &procedure, NULL, "name", 16, 1, 0, 5};
        step_through(unspool_jit_register, i);
    }
    step_through(unspool_jit_cancel, 1);
    step_through(unspool_jit_cancel, 0);
    step_through(unspool_jit_register, 1);
    step_through(unspool_jit_cancel, 1);
    step_through(unspool_jit_cancel, 2);
    unspool_self_destroy(self);
    return 0;
}
