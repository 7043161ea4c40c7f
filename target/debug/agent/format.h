/* The printf of agent expressions. */
#pragma once

#include "target/debug/agent/agent.h"

/* `format` is as the user typed it, with its backslash escapes. Appends to the target's output. */
MUST_CHECK enum status agent_format(const struct agent_target *target, const char *format, const uint64_t *arguments,
                                    size_t count);
