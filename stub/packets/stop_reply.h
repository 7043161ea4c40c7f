/* Telling the client why a thread stopped. */
#pragma once

#include "stub/connection.h"

/* The whole reply, in the connection's dialect. */
void stop_reply_write(struct buffer *out, struct connection *connection, const struct stop *stop);

/* The same for a stop that has just been taken from the target, of which the connection takes note. */
void stop_reply_report(struct buffer *out, struct connection *connection, const struct stop *stop);

/* The same for the stop of a thread that becomes the current one. */
void stop_reply_select(struct buffer *out, struct connection *connection, const struct thread *thread);

/* The signal that the client is shown, in its numbering; 0 for a thread with no reason to stop. */
int stop_signal(const struct connection *connection, const struct stop *stop);

/* lldb's word for the reason, or NULL; `description` gets the text that goes with it, if any. */
const char *stop_reason_for_lldb(const struct thread *thread, const struct stop *stop, struct buffer *description);
