/* Signals by name, by gdb's numbers, which are no kernel's, and by Linux's, which differ between CPUs. */
#pragma once

#include "arch/arch.h"

enum {
    RSP_SIGNAL_INT = 2,
    RSP_SIGNAL_ILL = 4,
    RSP_SIGNAL_TRAP = 5,
    RSP_SIGNAL_FPE = 8,
    RSP_SIGNAL_KILL = 9,
    RSP_SIGNAL_BUS = 10,
    RSP_SIGNAL_SEGV = 11,
    RSP_SIGNAL_STOP = 17,
    RSP_SIGNAL_UNKNOWN = 143,
    SIGNAL_NAME_SIZE = 16,
};

/* 0 maps to 0. A NULL `arch` is the CPU that this program runs on. */
int rsp_signal_from_linux(const struct unspool_arch *arch, int signal);   /* RSP_SIGNAL_UNKNOWN if gdb has no number */
int rsp_signal_to_linux(const struct unspool_arch *arch, int rsp_signal); /* -1 if that kernel has no such signal */

/* As "SIGSEGV" or "SIG34", in `name`, which is also returned. NULL for 0, and for a number of gdb's that Linux never
 * sends. */
const char *rsp_signal_name(int rsp_signal, char name[SIGNAL_NAME_SIZE]);
const char *linux_signal_name(const struct unspool_arch *arch, int signal, char name[SIGNAL_NAME_SIZE]);
