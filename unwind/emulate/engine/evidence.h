/* What a run from an entry has seen for and against its start being a function's. */
#pragma once

#include <stdbool.h>

struct evidence {
    bool contradicted; /* it pops what it never pushed */
    bool suspect;      /* it breaks the ABI, or is not code */
    bool misaligned;   /* it calls with SP out of line, which a compiler does only to a callee that it has seen */
    bool unbalanced;   /* paths disagree about SP, or one returns with some stack still taken */
    bool returns;
    bool calls_soundly; /* it builds a frame, keeps its return address and makes a call */
    bool tail_calls;    /* after such a call, it takes its frame down and jumps away */
    bool jumps_soundly; /* it saves its link register, and then makes a jump that cannot be followed */
    bool open;          /* some jump could not be followed */
};

/* A large function can have one odd path, as when it reads a variable that was never set. */
static inline bool evidence_is_odd(struct evidence evidence)
{
    return evidence.misaligned || (evidence.suspect && !(evidence.calls_soundly && evidence.returns));
}

static inline bool evidence_is_sound(struct evidence evidence)
{
    return !evidence.contradicted && !evidence_is_odd(evidence) && (evidence.returns || evidence.calls_soundly);
}

static inline bool evidence_has_fault(struct evidence evidence)
{
    return evidence.contradicted || evidence.suspect || evidence.misaligned || evidence.unbalanced;
}

/* Whether there is enough to judge the start by. */
static inline bool evidence_suffices(struct evidence evidence)
{
    return evidence.contradicted || evidence.suspect || evidence.misaligned || evidence.returns ||
           evidence.calls_soundly;
}
