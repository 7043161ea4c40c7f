/* What a client can have done at a breakpoint without hearing of it. */
#pragma once

#include "base/buffer.h"

typedef ARRAY(struct buffer) bytecode_list;

/* Agent expressions. With conditions, a hit counts if any is true; with commands, they run instead of a stop. */
struct breakpoint_script {
    bytecode_list conditions;
    bytecode_list commands;
};

void breakpoint_script_free(struct breakpoint_script *script);
