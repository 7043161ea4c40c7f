#include "target/cause.h"

#include "base/fixed_text.h"
#include "target/space.h"
#include "unwind/cause/cause.h"

#include <string.h>

static enum fatal_signal fatal_signal_named(const char *name)
{
    static const char *const names[] = {[FATAL_SEGV] = "SIGSEGV",
                                        [FATAL_BUS] = "SIGBUS",
                                        [FATAL_ILL] = "SIGILL",
                                        [FATAL_FPE] = "SIGFPE",
                                        [FATAL_ABRT] = "SIGABRT"};
    enum fatal_signal signal = FATAL_ABRT;
    while (signal != FATAL_OTHER && strcmp(names[signal], name) != 0)
        signal--;
    return signal;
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
    if (!walker || !cause_find(walker, process->space, &thread->registers, &death, &cause))
        return;
    struct fixed_text kind = fixed_text_begin(said->kind, sizeof said->kind);
    struct fixed_text text = fixed_text_begin(said->text, sizeof said->text);
    fixed_text_add(&kind, "%s", cause.kind);
    fixed_text_add(&text, "%s", cause.text);
}
