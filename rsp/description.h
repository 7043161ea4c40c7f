/* Which registers a stub has and where they lie in its `g` reply: by its target description, or as gdb assumes. */
#pragma once

#include "arch/arch.h"
#include "rsp/client.h"

struct rsp_register {
    char name[32];
    uint64_t number; /* for `p` */
    uint64_t size;   /* in bytes */
    uint64_t offset;
    bool has_offset; /* the description gave it, as lldb-server's does */
    bool is_float;
};

/* Starts zeroed. With no registers, the stub has no description. */
struct rsp_description {
    char architecture[64];
    struct buffer features; /* their names, each between newlines */
    ARRAY(struct rsp_register) registers;
};

/* Reads target.xml and what it includes. STATUS_OK with nothing described if the stub offers none. */
MUST_CHECK enum status rsp_description_read(struct rsp_client *client, struct rsp_description *description);
void rsp_description_free(struct rsp_description *description);

bool rsp_description_has_feature(const struct rsp_description *description, const char *name);

/* The register that has one of the unwinder's numbers, or NULL. */
const struct rsp_register *rsp_description_find(const struct rsp_description *description,
                                                const struct unspool_arch *arch, unsigned number);

/* Whether the description is of this CPU, in either byte order. One that says nothing fits every CPU. */
bool rsp_description_fits(const struct rsp_description *description, const struct unspool_arch *arch);

/* Reads the selected thread's registers; those that the stub cannot give stay unknown. An empty description is first
 * filled in with gdb's layout for `arch`. STATUS_CORRUPT if the reply is too short to be that CPU's. */
MUST_CHECK enum status rsp_read_registers(struct rsp_client *client, struct rsp_description *description,
                                          const struct unspool_arch *arch, struct unspool_registers *registers);
