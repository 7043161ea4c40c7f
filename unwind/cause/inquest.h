/* What the parts of the search for a cause share. */
#pragma once

#include "base/fixed_text.h"
#include "unwind/cause/cause.h"
#include "unwind/walk/walker.h"

enum {
    ABORTING_FRAMES = 24, /* a runtime's own, between the code that failed and the signal */
    HANDLER_FRAMES = 256, /* in which a signal's frame is looked for */

    /* Values of si_code. */
    CODE_NOT_MAPPED = 1,
    CODE_NOT_PERMITTED = 2,
    CODE_MISALIGNED = 1,
    CODE_NO_SUCH_PAGE = 2,
    CODE_DIVISION = 1,
    CODE_FAULT_LIMIT = 16,
    CODE_FROM_KERNEL = 0x80,
};

struct access {
    enum {
        ACCESS_UNKNOWN,
        ACCESS_READ,
        ACCESS_WRITE,
        ACCESS_JUMP,
    } kind;
    uint64_t address;
};

struct inquest {
    struct unspool_walker *walker;
    struct unspool_space *space;
    const struct unspool_arch *arch;
    const struct unspool_memory *memory;
    const struct death *death;
    struct unspool_registers registers; /* of the frame that the signal interrupted */
    struct cause *cause;
    struct fixed_text text;
};

/* Starts a walk at the interrupted frame. */
void inquest_walk(struct inquest *inquest, size_t max_frames);

/* Sets the kind and adds to the text, with the formats of base/fixed_text.h. Returns true. */
PRINTF_LIKE(3) bool inquest_conclude(struct inquest *inquest, const char *kind, const char *format, ...);

/* The word that lies `index` words from an address; 0 if it cannot be read. */
uint64_t inquest_word(const struct inquest *inquest, uint64_t address, int index);

/* Copies a string of at most `length` bytes, cut to fit and without a final newline. False unless it is text. */
bool inquest_string(const struct inquest *inquest, uint64_t address, size_t length, char *text, size_t size);

/* The register that holds a function's nth argument, from 1; REGISTER_NONE if it is on the stack. */
unsigned inquest_argument(const struct inquest *inquest, unsigned nth);

/* What the interrupted instruction did at the address that the kernel reported; or with NULL, what it could not do. */
struct access fault_find_access(struct inquest *inquest, const uint64_t *reported);

/* The signal that the interrupted instruction gets if it cannot but fault. The death must have no details. */
bool fault_infer(struct inquest *inquest, struct death *fault);

/* If a fault's handler has led to the death, makes that fault the inquest's subject. */
void inquest_turn_to_first_fault(struct inquest *inquest);

/* Each gives false if it has nothing to say. */
bool explain_fault(struct inquest *inquest);
bool explain_failed_check(struct inquest *inquest);
bool explain_abort_message(struct inquest *inquest);
bool explain_exception(struct inquest *inquest);
bool explain_panic(struct inquest *inquest);

/* Runs a short method that takes no branch, without changing the target, for the pointer that it returns; or 0. */
uint64_t accessor_result(struct inquest *inquest, uint64_t function, uint64_t object);
