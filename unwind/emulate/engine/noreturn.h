/* Functions that are known by name never to return. */
#pragma once

#include "base/common.h"

bool noreturn_is_named(const char *name);
