#include "target/debug/trap_actions.h"

#include "base/cleanup.h"
#include "target/debug/inject.h"
#include "target/linux/proc.h"

#include <string.h>

static const int trap_signals[TRAP_SIGNAL_COUNT] = {SIGTRAP, SIGILL};

static bool transfer(struct process *process, int signal, uint32_t *action, bool sets)
{
    struct thread *thread = process->threads;
    while (thread && !thread_is_free_to_call(thread))
        thread = thread->next;
    return thread && thread_transfer_action(thread, signal, action, sets);
}

/* Only a CPU with two instruction sets has traps that raise SIGILL. */
void trap_actions_note(struct process *process)
{
    struct trap_actions *actions = &traced_process(process)->trap_actions;
    size_t count = arch_code_pointer(process->cpu.arch, 1, 0).mode ? TRAP_SIGNAL_COUNT : 1;
    struct proc_status status;
    if (!process->attached || traps_of(process)->inserted_count > 0 || !process_is_still(process) ||
        !proc_read_status(process_live_tid(process), &status))
        return;
    for (size_t i = 0; i < count; i++)
        if (!actions->is_noted[i] && proc_signals_hold(&status.caught, trap_signals[i]))
            actions->is_noted[i] = transfer(process, trap_signals[i], actions->words[i], false);
}

/* The kernel changes only the handler. If anything else differs, the program has changed the action itself. */
static bool differs_in_one_word(const uint32_t *one, const uint32_t *other, size_t word_size)
{
    unsigned count = 0;
    for (size_t at = 0; at < ACTION_SIZE; at += word_size)
        count += memcmp((const char *)one + at, (const char *)other + at, word_size) != 0;
    return count == 1;
}

void trap_actions_restore(struct process *process)
{
    struct trap_actions *actions = &traced_process(process)->trap_actions;
    struct proc_status status;
    for (size_t i = 0; i < TRAP_SIGNAL_COUNT; i++) {
        uint32_t found[ACTION_WORDS] = {0};
        if (TAKE(actions->is_noted[i], false) && proc_read_status(process_live_tid(process), &status) &&
            !proc_signals_hold(&status.caught, trap_signals[i]) &&
            !proc_signals_hold(&status.ignored, trap_signals[i]) && transfer(process, trap_signals[i], found, false) &&
            differs_in_one_word(found, actions->words[i], process->cpu.arch->address_size))
            transfer(process, trap_signals[i], actions->words[i], true);
        memset(actions->words[i], 0, ACTION_SIZE);
    }
}
