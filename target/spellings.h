/* Methods and ends by the names that a saved trace or a server gives them, in either letter case. */
#pragma once

#include "base/common.h"

#include <unspool/walk.h>

MUST_CHECK bool method_named(const char *text, size_t length, enum unspool_method *method);
MUST_CHECK bool end_named(const char *text, size_t length, enum unspool_end *end);
