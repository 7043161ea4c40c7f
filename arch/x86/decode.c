#include "arch/x86/x86.h"

enum status x86_decode(const struct unspool_arch *arch, struct span code, struct code_point at, struct instruction *out)
{
    (void)arch, (void)code, (void)at, (void)out;
    return STATUS_UNSUPPORTED;
}
