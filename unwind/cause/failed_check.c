/* Checks of the C and C++ libraries that print their message and keep no copy. The call that they made still shows it.
 */
#include "unwind/cause/inquest.h"

#include "unwind/emulate/call_values.h"

#include <string.h>
#include <unspool/names.h>

enum {
    PART_SIZE = 320,
    REPORTER_LENGTH_LIMIT = 64, /* instructions before it prints */
};

/* Which argument is which, from 1. */
struct signature {
    uint8_t condition, file, line, function;
};

static const struct check {
    char name[40];
    char kind[12];
    char text[56];
    struct signature signature;
} checks[] = {
    {"__assert_fail", "assertion", "an assertion failed", {1, 2, 3, 4}},
    {"_ZSt21__glibcxx_assert_failPKciS0_S0_", "assertion", "an assertion of the C++ library failed", {4, 1, 2, 3}},
    {"__stack_chk_fail", "abort", "stack smashing detected", {0}},
    {"__cxa_pure_virtual", "abort", "a pure virtual method was called", {0}},
    {"__cxa_deleted_virtual", "abort", "a deleted virtual method was called", {0}},
    {"_ZSt9terminatev", "abort", "std::terminate was called", {0}},
};

/* Of the call in the walker's current frame; 0 if it is not known. */
static uint64_t argument(struct inquest *inquest, const struct unspool_frame *caller, unsigned nth)
{
    struct unspool_walker *walker = inquest->walker;
    unsigned reg = inquest_argument(inquest, nth);
    if (inquest->arch->callee_pops)
        return caller->has_sp ? inquest_word(inquest, caller->sp, (int)nth - 1) : 0;
    struct call_value value = emulate_value_at_call(&walker->emulator, walker->current->location, reg);
    return value.kind == CALL_VALUE_CONSTANT ? value.value : 0;
}

static bool take_part(struct inquest *inquest, const struct unspool_frame *caller, unsigned nth, char part[PART_SIZE])
{
    uint64_t address = argument(inquest, caller, nth);
    return address && inquest_string(inquest, address, PART_SIZE, part, PART_SIZE);
}

/* In glibc's words, whichever library it was. */
static bool take_assertion(struct inquest *inquest, const struct unspool_frame *caller, struct signature signature)
{
    char condition[PART_SIZE], file[PART_SIZE], function[PART_SIZE];
    uint32_t line = (uint32_t)argument(inquest, caller, signature.line);
    return line && take_part(inquest, caller, signature.condition, condition) &&
           take_part(inquest, caller, signature.file, file) &&
           take_part(inquest, caller, signature.function, function) &&
           inquest_conclude(inquest, "assertion", "%s:%u: %s: Assertion `%s' failed.", file, line, function, condition);
}

/* musl's __assert_fail with no name is known by the format that it prints with. */
static bool prints_assertion(struct inquest *inquest, struct location end)
{
    static const char format[] = "Assertion failed: %s (%s: %s: %d)";
    struct unspool_walker *walker = inquest->walker;
    struct location at = {.exact = false};
    struct instruction next;
    char text[sizeof format + 1];
    if (end.exact || !emulate_sound_start(&walker->emulator, end, &at.at))
        return false;
    for (unsigned count = 0; count < REPORTER_LENGTH_LIMIT && at.at.address < end.at.address; count++) {
        if (code_decode(&walker->code, at.at, &next) != STATUS_OK)
            return false;
        at.at = (struct code_point){instruction_end(at.at.address, &next), next.next_mode};
        if (!instruction_is_call(&next))
            continue;
        struct call_value given = emulate_value_at_call(&walker->emulator, at, inquest_argument(inquest, 2));
        if (given.kind == CALL_VALUE_CONSTANT && inquest_string(inquest, given.value, sizeof text, text, sizeof text))
            return strcmp(text, format) == 0;
    }
    return false;
}

static const struct check *check_in(struct inquest *inquest, const struct unspool_frame *frame)
{
    struct unspool_symbol symbol;
    if (unspool_space_symbol(inquest->space, frame->lookup_pc, &symbol) != UNSPOOL_OK)
        return prints_assertion(inquest, inquest->walker->current->location) ? checks : NULL;
    for (const struct check *check = checks; check < checks + COUNT_OF(checks); check++)
        if (strcmp(symbol.name, check->name) == 0)
            return check;
    return NULL;
}

/* The outermost counts, since __cxa_pure_virtual calls std::terminate. */
bool explain_failed_check(struct inquest *inquest)
{
    const struct check *found = NULL, *callee = NULL;
    inquest_walk(inquest, ABORTING_FRAMES);
    for (struct unspool_frame frame; unspool_walk_step(inquest->walker, &frame);) {
        if (callee && callee->signature.line && take_assertion(inquest, &frame, callee->signature))
            return true;
        callee = check_in(inquest, &frame);
        found = callee ? callee : found;
    }
    return found && inquest_conclude(inquest, found->kind, "%s", found->text);
}
