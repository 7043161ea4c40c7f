#pragma once

#include "base/common.h"

/* Demangles a function's name, or a type's, with no allocation. False if it is not mangled or does not fit. */
bool demangle_into(const char *name, bool is_type, char *text, size_t size);
