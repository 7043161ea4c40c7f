/* The parts of the relay. */
#pragma once

#include "stub/connection.h"
#include "stub/packets/transfer.h"
#include "target/remote/remote.h"

/* How far the target may have moved from what was last read of it. */
enum staleness {
    FRESH,
    STEPPED, /* by single instructions of one task, so the waiting ones are as they were */
    STALE,
};

enum awaited {
    AWAITS_REPLY,
    AWAITS_STEP,
    AWAITS_STOP,
};

struct relay {
    struct front front;
    struct remote *remote;
    struct target_request *wishes;
    struct connection *connection; /* NULL until the debugger has spoken */
    struct watch stub;
    struct packet entry; /* names the packet that is being handled, for messages */
    enum awaited awaited;
    enum staleness staleness;
    bool was_written; /* since the firmware was last compared with --exe */
    bool is_chip;
    bool shows_tasks;
    bool gives_tables;
    bool has_tables;               /* those of --exe have been made */
    uint64_t added_stack_pointers; /* the number that we gave to msp, with psp next; or 0 */
    struct buffer selection;       /* without tasks: the last `Hg` since the stop */

    /* A CPU keeps the id that a stop was told with until the next, whatever is learnt meanwhile. */
    uint64_t shown[CORE_LIMIT];
    uint64_t selected, resumed; /* by `Hg` and `Hc`; 0 for any */
    unsigned stopped_core;
    int stub_core;            /* the one that the stub has selected, or -1 */
    uint64_t sp, running;     /* the first CPU's SP and the kernel's running task, as they were at the last stop */
    bool lists_unchanged;     /* the next list of threads is only the one that follows every stop */
    struct buffer stop_reply; /* as it was told */
    struct buffer registers;  /* the selected CPU's reply to `g`; empty if it has to be asked for */
};

/* A packet that is not just passed on. Its handler gives false to have it passed on after all. */
struct intercept {
    const char *prefix; /* NULL ends a table */
    bool (*take)(struct relay *relay, struct request *request, struct rsp_scan arguments);
};

extern const struct intercept task_intercepts[], register_intercepts[], table_intercepts[];

static inline struct relay *relay_of(const struct request *request)
{
    return request->connection->server->options.front->context;
}

/* relay.c */

/* Reads the target again if it has moved, or more is wanted of its tasks. False, with a line in the log, on failure. */
bool relay_refresh(struct relay *relay, enum task_detail detail);

/* Has the server's own table answer the packet that is being handled. Gives true. */
bool relay_answer_here(struct request *request);

/* Answers a `qXfer` request, whose arguments start with the annex. Gives true. */
bool relay_transfer(struct request *request, struct rsp_scan arguments, transfer_source *source);

/* Passes a packet on in place of the one that is being handled. Gives true. */
bool relay_forward(struct relay *relay, struct request *request, const struct buffer *packet, enum awaited awaited);

/* tasks.c */

/* Writes a stop reply with the task that stopped in place of the stub's thread. */
void tasks_tell_stop(struct relay *relay, struct rsp_scan stop, bool has_stepped, struct buffer *out);

/* The CPU that the debugger knows by an id, or -1 for a task that waits. */
int tasks_core_of(const struct relay *relay, uint64_t id);
void tasks_put_id(const struct relay *relay, uint64_t id, struct buffer *out);

/* Has the stub select the debugger's thread, or for a waiting task the CPU that stopped. */
void tasks_select_core(struct relay *relay);

/* resume.c */

/* Passes on a packet that lets the target run. False if it is another. */
bool relay_resume(struct relay *relay, struct request *request, struct rsp_scan packet);

/* registers.c */

/* The selected CPU's stack pointer, or 0. */
uint64_t registers_read_sp(struct relay *relay);

/* tables.c */

void tables_offer(struct relay *relay, struct buffer *features);

/* Before the target is resumed. True if the reply makes gdb load tables first, after which it asks again. */
bool tables_precede_resume(struct relay *relay, struct request *request);
void tables_follow_stop(struct relay *relay, bool is_first, struct buffer *reply);
