/* Objects that a client reads in pages with `qXfer:OBJECT:read:ANNEX:OFFSET,LENGTH`. */
#pragma once

#include "rsp/fields.h"
#include "stub/packets/packet.h"

/* Appends the whole object. False once it has put an error in the reply. */
typedef bool transfer_source(struct request *request, struct rsp_scan annex, struct buffer *object);

/* Makes the object at offset 0, and serves later pages from that copy, so that they fit together. */
void transfer_reply(struct request *request, transfer_source *source);

/* Makes the object afresh for every request, for one that clients read in no order. */
void transfer_reply_afresh(struct request *request, transfer_source *source);
