#include "target/signals.h"

#include "arch/abi.h"
#include "base/cursor.h"
#include "rsp/signals.h"

enum {
    CODE_FROM_KERNEL = 0x80, /* SI_KERNEL, which comes with no address: x86 gives it for a non-canonical pointer */
};

struct signal_facts signal_facts_parse(const struct unspool_arch *arch, struct span siginfo)
{
    struct cursor cursor = cursor_make(siginfo, arch->big_endian);
    int number = (int)cursor_signed(&cursor, 4);
    int second = (int)cursor_signed(&cursor, 4);
    int third = (int)cursor_signed(&cursor, 4);
    cursor_take(&cursor, arch->address_size - 4U);
    struct cursor as_sent = cursor;
    uint32_t sender = cursor_u32(&as_sent), user = cursor_u32(&as_sent);
    uint64_t address = cursor_unsigned(&cursor, arch->address_size);
    return (struct signal_facts){
        cursor.failed ? 0 : number, true, arch->linux_abi->code_precedes_errno ? second : third, address, sender, user};
}

bool signal_has_address(const struct unspool_arch *arch, struct signal_facts facts)
{
    int signal = rsp_signal_from_linux(arch, facts.number);
    bool is_fault =
        signal == RSP_SIGNAL_SEGV || signal == RSP_SIGNAL_BUS || signal == RSP_SIGNAL_ILL || signal == RSP_SIGNAL_FPE;
    return is_fault && facts.has_details && facts.code > 0 && facts.code != CODE_FROM_KERNEL;
}

void snapshot_set_signal(struct thread_snapshot *thread, const struct unspool_arch *arch, struct signal_facts facts)
{
    if (!linux_signal_name(arch, facts.number, thread->signal))
        return;
    thread->signal_facts = facts;
    thread->has_fault_address = signal_has_address(arch, facts);
    thread->fault_address = thread->has_fault_address ? arch_wrap(arch, facts.address) : 0;
}
