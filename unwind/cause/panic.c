/* A Rust panic that aborts. The standard library keeps the message in a local, and passes it on as a trait object to a
 * function that never returns. That call is known by its form, since the names change and may be stripped. */
#include "unwind/cause/inquest.h"

#include "unwind/emulate/call_values.h"

enum {
    /* In a trait's table of methods. */
    SIZE_SLOT = 1,
    ALIGNMENT_SLOT = 2,
    FIRST_METHOD_SLOT = 3,
    METHOD_COUNT = 2,

    SLICE_WORDS = 2,
    PAYLOAD_WORD_LIMIT = 4, /* a String, and the arguments that it was formatted from */
    MESSAGE_LIMIT = 1 << 24,
};

/* The payload's size in words; 0 if `table` is not that of such a trait. */
static int payload_words(const struct inquest *inquest, uint64_t table)
{
    const struct unspool_arch *arch = inquest->arch;
    uint64_t words = inquest_word(inquest, table, SIZE_SLOT) / arch->address_size;
    for (int slot = FIRST_METHOD_SLOT; slot < FIRST_METHOD_SLOT + METHOD_COUNT; slot++)
        if (space_code_at(inquest->space, inquest_word(inquest, table, slot), NULL) != CODE_PRESENT)
            return 0;
    return inquest_word(inquest, table, ALIGNMENT_SLOT) == arch->address_size && words >= SLICE_WORDS &&
                   words <= PAYLOAD_WORD_LIMIT
               ? (int)words
               : 0;
}

/* The compiler orders a String's pointer, capacity and length as it likes, but the length comes last. */
static bool take_message(struct inquest *inquest, uint64_t payload, int words)
{
    for (int first = 0; first + MIN(words, 3) <= words; first++) {
        uint64_t pointer = inquest_word(inquest, payload, first), capacity = inquest_word(inquest, payload, first + 1);
        uint64_t length = words == SLICE_WORDS ? capacity : inquest_word(inquest, payload, first + 2);
        if (words > SLICE_WORDS && pointer < capacity) {
            capacity = pointer;
            pointer = inquest_word(inquest, payload, first + 1);
        }
        char text[CAUSE_TEXT_SIZE];
        if (length <= capacity && capacity < MIN(pointer, (uint64_t)MESSAGE_LIMIT) &&
            inquest_string(inquest, pointer, (size_t)length, text, sizeof text))
            return inquest_conclude(inquest, "panic", "panicked: %s", text);
    }
    return false;
}

bool explain_panic(struct inquest *inquest)
{
    struct unspool_walker *walker = inquest->walker;
    inquest_walk(inquest, ABORTING_FRAMES);
    for (struct unspool_frame frame; unspool_walk_step(walker, &frame);) {
        struct location location = walker->current->location;
        struct call_value payload, table;
        if (frame.exact_pc || !frame.has_cfa)
            continue;
        if (emulate_outlook(&walker->emulator, location) == OUTLOOK_MAY_RETURN)
            continue;
        payload = emulate_value_at_call(&walker->emulator, location, inquest_argument(inquest, 1));
        table = emulate_value_at_call(&walker->emulator, location, inquest_argument(inquest, 2));
        int words = payload.kind == CALL_VALUE_FROM_CFA && table.kind == CALL_VALUE_CONSTANT
                        ? payload_words(inquest, table.value)
                        : 0;
        if (words)
            return take_message(inquest, frame.cfa + payload.value, words);
    }
    return false;
}
