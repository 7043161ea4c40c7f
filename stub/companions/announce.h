/* How a client hears of companions: in its list of libraries, and by a stop that tells it to read that again. */
#pragma once

#include "stub/connection.h"

/* The last entry of the list that the dynamic linker keeps; zeros if there is none. */
struct list_end {
    uint64_t entry;
    uint64_t rendezvous;
    bool is_partial; /* the client asked only for what is new */
};

/* Each appends a <library> for each companion, in the dialect of qXfer:libraries-svr4 or of qXfer:libraries. */
void announce_in_svr4_list(struct request *request, struct list_end end, struct buffer *list);
void announce_in_plain_list(struct request *request, struct buffer *list);

/* Whether gdb should be offered qXfer:libraries, which is all that it reads of a target with no dynamic linker. */
bool announce_needs_plain_list(struct connection *connection);

/* All-stop mode. If the stop needs new tables, this writes the reply that makes gdb load them, and holds the stop. */
bool announce_before_stop(struct connection *connection, const struct stop *stop, struct buffer *reply);

/* lldb is told in the stop's own reply. */
void announce_with_stop(struct connection *connection, const struct stop *stop, struct buffer *reply);
void announce_with_first_stop(struct connection *connection, struct process *process, struct buffer *reply);

/* Asked as the client resumes. If a stop is held, nothing is to run, and `announce_take_held_stop` then gives it. */
bool announce_holds_stop(struct connection *connection, bool steps);
bool announce_take_held_stop(struct connection *connection, struct stop *stop);

/* Handles qSymbol, by which the server asks lldb whether it has a better copy of the program. */
void announce_inquire(struct request *request);
