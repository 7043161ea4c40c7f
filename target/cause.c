#include "target/cause.h"

#include "base/fixed_text.h"
#include "target/space.h"
#include "unwind/cause/cause.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

static enum fatal_signal fatal_signal_named(const char *name)
{
    enum fatal_signal signal = FATAL_ABRT;
    while (signal != FATAL_OTHER && strcmp(fatal_signal_name(signal), name) != 0)
        signal--;
    return signal;
}

static void show_first_fault(struct thread_snapshot *thread, const struct death *first)
{
    snprintf(thread->note, sizeof thread->note, FIRST_FAULT_NOTE, thread->signal);
    snprintf(thread->signal, sizeof thread->signal, "%s", first->signal_name);
    thread->is_handling_signal = true;
    thread->signal_facts = (struct signal_facts){.has_details = true, .code = first->code, .address = first->address};
    thread->has_fault_address = death_has_address(first);
    thread->fault_address = thread->has_fault_address ? first->address : 0;
}

void snapshot_find_cause(struct thread_snapshot *thread, const struct process *process)
{
    struct thread_cause *said = &thread->condition.cause;
    struct unspool_walker *walker = thread->signal[0] && !said->kind[0] && process->space ? shared_walker() : NULL;
    const struct signal_facts *facts = &thread->signal_facts;
    struct death death = {.signal = fatal_signal_named(thread->signal),
                          .signal_name = thread->signal,
                          .has_details = facts->has_details,
                          .code = facts->code,
                          .address = facts->address,
                          .sender = facts->sender,
                          .sender_user = facts->sender_user,
                          .pid = (uint32_t)MAX(process->pid, 0),
                          .is_in_handler = thread->is_handling_signal};
    struct cause cause;
    bool is_found = walker && cause_find(walker, process->space, &thread->registers, &death, &cause);
    if (walker && cause.first.signal_name)
        show_first_fault(thread, &cause.first);
    if (!is_found)
        return;
    struct fixed_text kind = fixed_text_begin(said->kind, sizeof said->kind);
    struct fixed_text text = fixed_text_begin(said->text, sizeof said->text);
    fixed_text_add(&kind, "%s", cause.kind);
    fixed_text_add(&text, "%s", cause.text);
}

void process_put_fault_first(struct process *process)
{
    const struct thread_snapshot *taker = process->threads ? process->threads->snapshot : NULL;
    const struct signal_facts *facts = taker ? &taker->signal_facts : NULL;
    if (!facts || taker->is_handling_signal || !facts->has_details || facts->code != SI_USER ||
        facts->sender != (uint32_t)process->pid)
        return;
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        struct thread_snapshot supposed = *thread->snapshot;
        memcpy(supposed.signal, taker->signal, sizeof supposed.signal);
        supposed.signal_facts = *facts;
        supposed.note[0] = '\0';
        snapshot_find_cause(&supposed, process);
        if (supposed.note[0]) {
            *thread->snapshot = supposed;
            process_put_first(process, thread->tid);
            return;
        }
    }
}
