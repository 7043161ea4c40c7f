#include "rsp/signals.h"

#include "arch/abi.h"
#include "arch/host.h"

#include <stdio.h>

/* Of two rows with one Linux number, the first speaks for it. */
static const struct signal_row {
    char name[7];
    uint8_t rsp;
    uint8_t numbers[3]; /* by enum signal_numbering; 0 where there is none */
} rows[] = {
    {"HUP", 1, {1, 1, 1}},      {"INT", 2, {2, 2, 2}},
    {"QUIT", 3, {3, 3, 3}},     {"ILL", 4, {4, 4, 4}},
    {"TRAP", 5, {5, 5, 5}},     {"ABRT", 6, {6, 6, 6}},
    {"BUS", 10, {7, 10, 10}},   {"FPE", 8, {8, 8, 8}},
    {"KILL", 9, {9, 9, 9}},     {"USR1", 30, {10, 16, 16}},
    {"SEGV", 11, {11, 11, 11}}, {"USR2", 31, {12, 17, 17}},
    {"PIPE", 13, {13, 13, 13}}, {"ALRM", 14, {14, 14, 14}},
    {"TERM", 15, {15, 15, 15}}, {"STKFLT", RSP_SIGNAL_UNKNOWN, {16, 0, 7}},
    {"CHLD", 20, {17, 18, 18}}, {"CONT", 19, {18, 25, 26}},
    {"STOP", 17, {19, 23, 24}}, {"TSTP", 18, {20, 24, 25}},
    {"TTIN", 21, {21, 26, 27}}, {"TTOU", 22, {22, 27, 28}},
    {"URG", 16, {23, 21, 29}},  {"XCPU", 24, {24, 30, 12}},
    {"XFSZ", 25, {25, 31, 30}}, {"VTALRM", 26, {26, 28, 20}},
    {"PROF", 27, {27, 29, 21}}, {"WINCH", 28, {28, 20, 23}},
    {"IO", 23, {29, 22, 22}},   {"PWR", 32, {30, 19, 19}},
    {"SYS", 12, {31, 12, 31}},  {"EMT", 7, {0, 7, 0}},
    {"POLL", 33, {29, 22, 22}},
};

/* gdb added the real-time signals in three steps. */
static const struct {
    int number, rsp, count;
} real_time[] = {{33, 45, 31}, {32, 77, 1}, {64, 78, 64}};

static int number_in(const struct unspool_arch *arch, const struct signal_row *row)
{
    return row->numbers[(arch && arch->linux_abi ? arch : host_arch())->linux_abi->signals];
}

static const struct signal_row *row_of_linux(const struct unspool_arch *arch, int signal)
{
    for (const struct signal_row *row = rows; signal > 0 && row < rows + COUNT_OF(rows); row++)
        if (number_in(arch, row) == signal)
            return row;
    return NULL;
}

static const struct signal_row *row_of_rsp(int rsp_signal)
{
    for (const struct signal_row *row = rows; rsp_signal != RSP_SIGNAL_UNKNOWN && row < rows + COUNT_OF(rows); row++)
        if (row->rsp == rsp_signal)
            return row;
    return NULL;
}

static int real_time_number(int rsp_signal)
{
    for (size_t i = 0; i < COUNT_OF(real_time); i++)
        if (rsp_signal >= real_time[i].rsp && rsp_signal < real_time[i].rsp + real_time[i].count)
            return real_time[i].number + rsp_signal - real_time[i].rsp;
    return -1;
}

int rsp_signal_from_linux(const struct unspool_arch *arch, int signal)
{
    const struct signal_row *row = row_of_linux(arch, signal);
    if (row || signal == 0)
        return row ? row->rsp : 0;
    for (size_t i = 0; i < COUNT_OF(real_time); i++)
        if (signal >= real_time[i].number && signal < real_time[i].number + real_time[i].count)
            return real_time[i].rsp + signal - real_time[i].number;
    return RSP_SIGNAL_UNKNOWN;
}

int rsp_signal_to_linux(const struct unspool_arch *arch, int rsp_signal)
{
    const struct signal_row *row = row_of_rsp(rsp_signal);
    if (row)
        return number_in(arch, row) ? number_in(arch, row) : -1;
    return rsp_signal == 0 ? 0 : real_time_number(rsp_signal);
}

static const char *name_of(const struct signal_row *row, int number, char name[SIGNAL_NAME_SIZE])
{
    if (row)
        snprintf(name, SIGNAL_NAME_SIZE, "SIG%.6s", row->name);
    else if (number > 0)
        snprintf(name, SIGNAL_NAME_SIZE, "SIG%d", number);
    return row || number > 0 ? name : NULL;
}

const char *rsp_signal_name(int rsp_signal, char name[SIGNAL_NAME_SIZE])
{
    return name_of(row_of_rsp(rsp_signal), real_time_number(rsp_signal), name);
}

const char *linux_signal_name(const struct unspool_arch *arch, int signal, char name[SIGNAL_NAME_SIZE])
{
    return name_of(row_of_linux(arch, signal), signal, name);
}
