#pragma once

#include <stddef.h>

int ledger_sum(const void *entries, size_t count, size_t size, int (*value_of)(const void *entry));
