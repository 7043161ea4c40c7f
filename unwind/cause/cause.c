#include "unwind/cause/inquest.h"

#include <string.h>

enum {
    CODE_BY_KILL = 0,
    CODE_BY_QUEUE = -1,
    CODE_BY_THREAD_KILL = -6,
    STRING_PIECE = 64, /* a read of this many aligned bytes does not cross into a page that may be missing */
};

const char *fatal_signal_name(enum fatal_signal signal)
{
    static const char names[][8] = {[FATAL_SEGV] = "SIGSEGV",
                                    [FATAL_BUS] = "SIGBUS",
                                    [FATAL_ILL] = "SIGILL",
                                    [FATAL_FPE] = "SIGFPE",
                                    [FATAL_ABRT] = "SIGABRT"};
    return names[signal];
}

bool death_has_address(const struct death *death)
{
    return death->signal != FATAL_OTHER && death->has_details && death->code > 0 && death->code != CODE_FROM_KERNEL;
}

void inquest_walk(struct inquest *inquest, size_t max_frames)
{
    unspool_walk_begin(inquest->walker, inquest->space, &inquest->registers,
                       &(struct unspool_walk_options){.max_frames = max_frames});
}

bool inquest_conclude(struct inquest *inquest, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fixed_text_add_list(&inquest->text, format, arguments);
    va_end(arguments);
    inquest->cause->kind = kind;
    return true;
}

uint64_t inquest_word(const struct inquest *inquest, uint64_t address, int index)
{
    const struct unspool_arch *arch = inquest->arch;
    uint64_t word;
    address = arch_wrap(arch, address + (uint64_t)(int64_t)(index * arch->address_size));
    return memory_read_integer(inquest->memory, arch, address, arch->address_size, &word) ? word : 0;
}

bool inquest_string(const struct inquest *inquest, uint64_t address, size_t length, char *text, size_t size)
{
    size_t count = 0, limit = MIN(length, size - 1);
    while (count < limit && !memchr(text, '\0', count)) {
        size_t piece = MIN(limit - count, STRING_PIECE - (size_t)((address + count) % STRING_PIECE));
        if (!memory_read(inquest->memory, address + count, text + count, piece))
            return false;
        count += piece;
    }
    text[count] = '\0';
    count = strlen(text);
    while (count > 0 && text[count - 1] == '\n')
        text[--count] = '\0';
    return count > 0;
}

unsigned inquest_argument(const struct inquest *inquest, unsigned nth)
{
    const char role[] = {'a', 'r', 'g', (char)('0' + nth), '\0'};
    FOR_EACH_REGISTER (info, inquest->arch)
        if (info->generic && strcmp(info->generic, role) == 0)
            return info->number;
    return REGISTER_NONE;
}

static bool was_sent(const struct death *death)
{
    return death->has_details &&
           (death->code == CODE_BY_KILL || death->code == CODE_BY_QUEUE || death->code == CODE_BY_THREAD_KILL);
}

static void leave_handler(struct inquest *inquest)
{
    inquest_walk(inquest, HANDLER_FRAMES);
    for (struct unspool_frame frame; unspool_walk_step(inquest->walker, &frame);) {
        if (frame.method == UNSPOOL_METHOD_SIGNAL) {
            inquest->registers = *unspool_walk_registers(inquest->walker);
            return;
        }
    }
}

static bool explain_abort(struct inquest *inquest)
{
    if (explain_abort_message(inquest) || explain_panic(inquest) || explain_exception(inquest) ||
        explain_failed_check(inquest))
        return true;
    return was_sent(inquest->death) && inquest_conclude(inquest, "abort", "the program aborted itself");
}

/* The kernel's own SIGPIPE and SIGXFSZ also name the program as their sender, but never come by tkill. */
static bool explain_sending(struct inquest *inquest)
{
    const struct death *death = inquest->death;
    if (death->sender == death->pid)
        return (death->code != CODE_BY_KILL || death->signal != FATAL_OTHER) &&
               inquest_conclude(inquest, "sent", "the program sent itself %s", death->signal_name);
    return inquest_conclude(inquest, "sent", "%s was sent by process %u, of user %u", death->signal_name, death->sender,
                            death->sender_user);
}

static bool is_own(const struct death *death)
{
    return !was_sent(death) || (death->sender && (!death->pid || death->sender == death->pid));
}

static bool explain(struct inquest *inquest)
{
    const struct death *death = inquest->death;
    if (was_sent(death) && death->sender == 0)
        return inquest_conclude(inquest, "sent", "%s was sent from outside the program's PID namespace",
                                death->signal_name);
    if (death->signal == FATAL_ABRT && is_own(death))
        return explain_abort(inquest);
    if (was_sent(death))
        return explain_sending(inquest);
    return death->signal != FATAL_OTHER && (!death->has_details || death->code > 0) &&
           (explain_fault(inquest) || explain_failed_check(inquest));
}

bool cause_find(struct unspool_walker *walker, struct unspool_space *space, const struct unspool_registers *registers,
                const struct death *death, struct cause *cause)
{
    const struct unspool_arch *arch = unspool_space_arch(space);
    cause->first.signal_name = NULL;
    if ((space_flags(space) & UNSPOOL_SPACE_BARE_METAL) || !registers_has(registers, arch->pc) ||
        !registers_has(registers, arch->sp))
        return false;
    /* Constants come from the files, since a core leaves them out. */
    struct unspool_memory memory = code_as_memory(&walker->code);
    struct inquest inquest = {walker, space,      arch,  &memory,
                              death,  *registers, cause, fixed_text_begin(cause->text, sizeof cause->text)};
    inquest_walk(&inquest, 1);
    if (death->is_in_handler)
        leave_handler(&inquest);
    else if (death->signal != FATAL_OTHER && is_own(death))
        inquest_turn_to_first_fault(&inquest);
    return explain(&inquest);
}
