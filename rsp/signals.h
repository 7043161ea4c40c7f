/* The protocol numbers signals in gdb's own way, which is no kernel's. */
#pragma once

enum {
    RSP_SIGNAL_INT = 2,
    RSP_SIGNAL_TRAP = 5,
    RSP_SIGNAL_UNKNOWN = 143,
};

/* For the kernel that this program runs on. 0 maps to 0. */
int rsp_signal_from_host(int host_signal); /* RSP_SIGNAL_UNKNOWN if gdb has no number for it */
int rsp_signal_to_host(int rsp_signal);    /* -1 if this kernel has no such signal */

/* As "SIGSEGV" or "SIG34", in `name`, which is also returned. NULL for 0 and for numbers that Linux never sends. */
enum {
    RSP_SIGNAL_NAME_SIZE = 12,
};
const char *rsp_signal_name(int rsp_signal, char name[RSP_SIGNAL_NAME_SIZE]);
