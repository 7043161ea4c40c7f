#include "cli/interrupt.h"

#include <signal.h>

static volatile sig_atomic_t pending;

static void note_interrupt(int signal_number)
{
    (void)signal_number;
    pending = 1;
}

void interrupt_catch(void)
{
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, NULL);
}

bool interrupt_is_pending(void)
{
    return pending;
}

void interrupt_clear(void)
{
    pending = 0;
}
