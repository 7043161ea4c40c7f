/* A client's changes to a stopped thread. */
#pragma once

#include "target/ops.h"

extern const struct write_ops debug_write_ops;
