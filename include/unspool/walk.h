/* Walking a stack. In a prepared space, nothing here takes a lock or allocates outside the walker's own memory. */
#ifndef UNSPOOL_WALK_H
#define UNSPOOL_WALK_H

#include <unspool/space.h>

/* How a frame was found from the one before it. */
enum unspool_method {
    UNSPOOL_METHOD_REGISTERS,
    UNSPOOL_METHOD_CFI,
    UNSPOOL_METHOD_EXIDX,
    UNSPOOL_METHOD_EMULATION,
    UNSPOOL_METHOD_FRAME_POINTER,
    UNSPOOL_METHOD_SIGNAL,
    UNSPOOL_METHOD_EXCEPTION,
    UNSPOOL_METHOD_BAD_CALL,
    UNSPOOL_METHOD_SEARCH, /* only the first frame after `unspool_walk_recover` */
};

/* Why a walk ended. */
enum unspool_end {
    UNSPOOL_END_NONE, /* it has not */
    UNSPOOL_END_OUTERMOST,
    UNSPOOL_END_FRAME_LIMIT,
    UNSPOOL_END_UNREADABLE,
    UNSPOOL_END_NO_METHOD,
    UNSPOOL_END_LOOP,
};

/* The spellings of the JSON output. */
UNSPOOL_API const char *unspool_method_name(enum unspool_method method);
UNSPOOL_API const char *unspool_end_name(enum unspool_end end);

/* The ways to unwind a frame, in the order in which they are tried. */
enum unspool_rung {
    UNSPOOL_RUNG_TABLES = 1 << 0,
    UNSPOOL_RUNG_EMULATION = 1 << 1,
    UNSPOOL_RUNG_FRAME_POINTER = 1 << 2,
    UNSPOOL_RUNG_ALL = 7,
};

struct unspool_frame {
    uint64_t pc;        /* without mode, privilege or signature bits */
    uint64_t lookup_pc; /* an address inside the instruction that was running, for names and lines */
    uint64_t sp;        /* if `has_sp` */
    uint64_t cfa;       /* the canonical frame address, if `has_cfa`; with the pc, it identifies a frame */
    enum unspool_method method;
    bool exact_pc; /* false for a return address */
    bool has_sp;
    bool has_cfa;
    bool is_trampoline; /* the frame through which a signal handler returns */
    uint64_t reserved;
};

/* A cursor over one stack at a time, with a cache that makes later walks fast. Only one thread or signal handler may
 * use a walker at once. It may move between spaces. */
struct unspool_walker;

enum {
    UNSPOOL_WALKER_MINIMUM_SIZE = 256 << 10, /* tables, frame pointers, and emulation of small functions */
    UNSPOOL_WALKER_DEFAULT_SIZE = 24 << 20,  /* pages are touched only as they are needed */
};

/* Builds a walker inside `memory`, which the caller owns and may free when done. NULL if there is too little. */
UNSPOOL_API struct unspool_walker *unspool_walker_create(void *memory, size_t size);

/* Target memory that the walk may read in place: a copy of a stack, or part of the calling thread's own. */
struct unspool_stack_view {
    const void *bytes;
    uint64_t address; /* of the first byte, in the target */
    size_t size;
};

struct unspool_walk_options {
    unsigned rungs;                      /* enum unspool_rung; 0 means all */
    size_t max_frames;                   /* 0 means no limit */
    size_t skip_frames;                  /* innermost frames to step over at once, which do not count towards a limit */
    bool return_pc;                      /* the registers' pc is a return address, not an interrupted instruction */
    const struct unspool_memory *memory; /* replaces the space's reader for this walk, as for a copied stack; or NULL */
    struct unspool_stack_view stack;     /* tried before the reader, and much faster; may be empty */
    uint64_t reserved[2];
};

/* Starts a walk before its innermost frame. `options` may be NULL. Both it and `registers` are copied, but what
 * the options point to must outlive the walk. */
UNSPOOL_API void unspool_walk_begin(struct unspool_walker *walker, struct unspool_space *space,
                                    const struct unspool_registers *registers,
                                    const struct unspool_walk_options *options);

/* Moves to the next frame, the innermost first. False when there is none: `unspool_walk_end` then says why. */
UNSPOOL_API bool unspool_walk_step(struct unspool_walker *walker, struct unspool_frame *frame);

/* The registers as recovered for the current frame. They live until the next step. */
UNSPOOL_API const struct unspool_registers *unspool_walk_registers(const struct unspool_walker *walker);

/* `detail`, if not NULL, gets a sentence that lives until the next walk, or NULL. */
UNSPOOL_API enum unspool_end unspool_walk_end(const struct unspool_walker *walker, const char **detail);

/* If the current frame's caller called some other function, which was left by a jump, that function's address; else 0.
 * Any further such functions between the two are not known. */
UNSPOOL_API uint64_t unspool_walk_tail_call(struct unspool_walker *walker);

/* The part of a stack that a walk could not cross. */
struct unspool_damage {
    uint64_t value; /* the return address that was refused */
    uint64_t start;
    uint64_t end;
    bool is_frame_pointer; /* `value` is that instead */
    uint64_t reserved;
};

/* For a walk whose steps ended at damage: searches the rest of the stack for frames that lead to a root. If it finds
 * them, `unspool_walk_step` goes on there. They are likely but not certain, and some before them are lost. After any
 * other ending it returns false at once. */
UNSPOOL_API bool unspool_walk_recover(struct unspool_walker *walker, struct unspool_damage *damage);

/* Writes lines that give the row which leads out of the current frame, and why earlier rungs were passed over. Returns
 * the length of the whole text, as snprintf does. It is not async-signal-safe. */
UNSPOOL_API size_t unspool_walk_explain(struct unspool_walker *walker, char *text, size_t size);

/* A whole walk in one call, and the fastest: stores up to `capacity` pcs and returns how many. Afterwards only
 * `unspool_walk_end` says anything of it, and gives UNSPOOL_END_FRAME_LIMIT if there were more. */
UNSPOOL_API size_t unspool_backtrace(struct unspool_walker *walker, struct unspool_space *space,
                                     const struct unspool_registers *registers,
                                     const struct unspool_walk_options *options, uint64_t *pcs, size_t capacity);

#endif
