#include "cli/sources/signals.h"
#include "base/cursor.h"

#include <elf.h>
#include <stdio.h>

enum {
    CODE_FROM_KERNEL = 0x80, /* SI_KERNEL, which comes with no address: x86 gives it for a non-canonical pointer */
};

static const struct signal_row {
    const char *name;
    uint8_t usual, mips, parisc;
    bool is_fault;
} rows[] = {
    {"HUP", 1, 1, 1, false},      {"INT", 2, 2, 2, false},       {"QUIT", 3, 3, 3, false},
    {"ILL", 4, 4, 4, true},       {"TRAP", 5, 5, 5, false},      {"ABRT", 6, 6, 6, false},
    {"BUS", 7, 10, 10, true},     {"FPE", 8, 8, 8, true},        {"KILL", 9, 9, 9, false},
    {"USR1", 10, 16, 16, false},  {"SEGV", 11, 11, 11, true},    {"USR2", 12, 17, 17, false},
    {"PIPE", 13, 13, 13, false},  {"ALRM", 14, 14, 14, false},   {"TERM", 15, 15, 15, false},
    {"STKFLT", 16, 0, 7, false},  {"CHLD", 17, 18, 18, false},   {"CONT", 18, 25, 26, false},
    {"STOP", 19, 23, 24, false},  {"TSTP", 20, 24, 25, false},   {"TTIN", 21, 26, 27, false},
    {"TTOU", 22, 27, 28, false},  {"URG", 23, 21, 29, false},    {"XCPU", 24, 30, 12, false},
    {"XFSZ", 25, 31, 30, false},  {"VTALRM", 26, 28, 20, false}, {"PROF", 27, 29, 21, false},
    {"WINCH", 28, 20, 23, false}, {"IO", 29, 22, 22, false},     {"PWR", 30, 19, 19, false},
    {"SYS", 31, 12, 31, false},   {"EMT", 0, 7, 0, false},
};

struct signal_facts signal_facts_parse(const struct unspool_arch *arch, struct span siginfo)
{
    struct cursor cursor = cursor_make(siginfo, arch->big_endian);
    int number = (int)cursor_signed(&cursor, 4);
    int second = (int)cursor_signed(&cursor, 4);
    int third = (int)cursor_signed(&cursor, 4);
    cursor_take(&cursor, arch->address_size - 4U);
    uint64_t address = cursor_unsigned(&cursor, arch->address_size);
    /* MIPS swaps si_errno and si_code. */
    return (struct signal_facts){cursor.failed ? 0 : number, true, arch->elf_machine == EM_MIPS ? second : third,
                                 address};
}

void thread_set_signal(struct source_thread *thread, const struct unspool_arch *arch, struct signal_facts facts)
{
    if (facts.number <= 0)
        return;
    snprintf(thread->signal, sizeof thread->signal, "SIG%d", facts.number);
    for (const struct signal_row *row = rows; row < rows + COUNT_OF(rows); row++) {
        int number = arch->elf_machine == EM_MIPS     ? row->mips
                     : arch->elf_machine == EM_PARISC ? row->parisc
                                                      : row->usual;
        if (number != facts.number)
            continue;
        snprintf(thread->signal, sizeof thread->signal, "SIG%s", row->name);
        thread->has_fault_address =
            row->is_fault && facts.has_details && facts.code > 0 && facts.code != CODE_FROM_KERNEL;
        thread->fault_address = thread->has_fault_address ? arch_wrap(arch, facts.address) : 0;
    }
}
