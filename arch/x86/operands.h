/* The memory that an instruction touches, for explaining a fault. */
#pragma once

#include "arch/arch.h"

void x86_list_operands(const struct unspool_arch *arch, struct span code, uint64_t address, struct instruction *out);
