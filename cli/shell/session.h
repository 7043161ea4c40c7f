/* What the shell's commands work on. A function that returns false has printed the cause. */
#pragma once

#include "cli/output/printer.h"
#include "cli/trace.h"

enum {
    SHELL_WORD_LIMIT = 64, /* in a line */
};

struct shell {
    struct target *target;
    struct printer printer;
    struct trace trace; /* of the current stop, if `has_trace` */
    bool has_trace;
    size_t stack; /* the selected thread's, in the trace */
    size_t frame;
    uint64_t chosen_tid; /* stays selected from one stop to the next */
    unsigned next_line;  /* where `list` goes on; 0 to centre on the frame */
    bool is_finished;
};

struct shell_command {
    const char *name;
    const char *alias; /* may be NULL */
    const char *arguments;
    unsigned argument_limit;
    bool needs_stop;
    bool (*run)(struct shell *shell, char **arguments); /* they end with NULL */
    const char *summary;
};

/* Ends with a zeroed row. */
extern const struct shell_command shell_commands[];

/* Runs one line, which it may change. */
bool shell_execute(struct shell *shell, char *line);

/* Takes in a change of the target's state, and says where the target stopped or how it ended. */
bool shell_report_state(struct shell *shell);

void shell_forget_stop(struct shell *shell);
void shell_show_frame(struct shell *shell);

/* Leaves the walker at the selected frame; NULL after a complaint. */
struct unspool_walker *shell_walk_to_frame(struct shell *shell);

static inline const struct trace_stack *shell_stack(const struct shell *shell)
{
    return &shell->trace.stacks.items[shell->stack];
}
