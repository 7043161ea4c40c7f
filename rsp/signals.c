#include "rsp/signals.h"

#include "base/common.h"

#include <signal.h>
#include <stdio.h>

#ifndef SIGEMT
#define SIGEMT (-1)
#endif

#define NAMED(number, name) [number] = {#name, SIG##name}

static const struct {
    char name[7];
    int8_t host;
} named[] = {
    NAMED(1, HUP),   NAMED(2, INT),     NAMED(3, QUIT),  NAMED(4, ILL),    NAMED(5, TRAP),  NAMED(6, ABRT),
    NAMED(7, EMT),   NAMED(8, FPE),     NAMED(9, KILL),  NAMED(10, BUS),   NAMED(11, SEGV), NAMED(12, SYS),
    NAMED(13, PIPE), NAMED(14, ALRM),   NAMED(15, TERM), NAMED(16, URG),   NAMED(17, STOP), NAMED(18, TSTP),
    NAMED(19, CONT), NAMED(20, CHLD),   NAMED(21, TTIN), NAMED(22, TTOU),  NAMED(23, IO),   NAMED(24, XCPU),
    NAMED(25, XFSZ), NAMED(26, VTALRM), NAMED(27, PROF), NAMED(28, WINCH), NAMED(30, USR1), NAMED(31, USR2),
    NAMED(32, PWR),  NAMED(33, POLL),
};

/* gdb added the real-time signals in three steps. */
static const struct {
    int host, rsp, count;
} real_time[] = {{33, 45, 31}, {32, 77, 1}, {64, 78, 64}};

static int real_time_number(int rsp_signal)
{
    for (size_t i = 0; i < COUNT_OF(real_time); i++)
        if (rsp_signal >= real_time[i].rsp && rsp_signal < real_time[i].rsp + real_time[i].count)
            return real_time[i].host + rsp_signal - real_time[i].rsp;
    return -1;
}

static bool is_named(int rsp_signal)
{
    return rsp_signal > 0 && rsp_signal < (int)COUNT_OF(named) && named[rsp_signal].name[0];
}

int rsp_signal_from_host(int host_signal)
{
    for (int number = 0; number < (int)COUNT_OF(named); number++)
        if (named[number].host == host_signal && host_signal >= 0)
            return number;
    for (size_t i = 0; i < COUNT_OF(real_time); i++)
        if (host_signal >= real_time[i].host && host_signal < real_time[i].host + real_time[i].count)
            return real_time[i].rsp + host_signal - real_time[i].host;
    return RSP_SIGNAL_UNKNOWN;
}

int rsp_signal_to_host(int rsp_signal)
{
    if (rsp_signal == 0 || is_named(rsp_signal))
        return named[rsp_signal].host;
    int host = real_time_number(rsp_signal);
    return host < NSIG ? host : -1;
}

const char *rsp_signal_name(int rsp_signal, char name[RSP_SIGNAL_NAME_SIZE])
{
    int number = real_time_number(rsp_signal);
    if (is_named(rsp_signal))
        snprintf(name, RSP_SIGNAL_NAME_SIZE, "SIG%.6s", named[rsp_signal].name);
    else if (number > 0)
        snprintf(name, RSP_SIGNAL_NAME_SIZE, "SIG%d", number & 0xff);
    else
        return NULL;
    return name;
}
