/* A task's registers, laid out as the stub lays out a CPU's. */
#include "arch/abi.h"
#include "arch/arm/cortex_m.h"
#include "arch/windows.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "stub/companions/crossings.h"
#include "stub/relay/internal.h"
#include "target/firmware/rtos.h"
#include "target/firmware/survey.h"
#include "target/firmware/tasks.h"

#include <inttypes.h>
#include <string.h>

#define UNKNOWN_STACK_POINTER 0x7fffffff

static bool read_cpu(struct relay *relay)
{
    struct rsp_scan reply;
    tasks_select_core(relay);
    if (!relay->registers.size && rsp_client_ask(&relay->remote->client, &reply, "g") == STATUS_OK)
        buffer_add(&relay->registers, reply.at, rsp_scan_left(&reply));
    return relay->registers.size > 0;
}

/* 0 if it is not known. */
static uint64_t cpu_register(struct relay *relay, unsigned number)
{
    const struct unspool_arch *arch = relay->remote->arch;
    const struct rsp_register *described = rsp_description_find(&relay->remote->description, arch, number);
    uint8_t bytes[sizeof(uint64_t)];
    if (!described || described->size > sizeof bytes || !read_cpu(relay) ||
        2 * (described->offset + described->size) > relay->registers.size)
        return 0;
    struct rsp_scan digits = rsp_scan_make(relay->registers.data + 2 * described->offset, 2 * (size_t)described->size);
    rsp_scan_hex_bytes(&digits, bytes, (size_t)described->size);
    return digits.failed ? 0 : bytes_load(bytes, (size_t)described->size, arch->big_endian);
}

uint64_t registers_read_sp(struct relay *relay)
{
    return cpu_register(relay, relay->remote->arch->sp);
}

static bool is_waiting(const struct relay *relay)
{
    return tasks_core_of(relay, relay->selected) < 0;
}

static bool is_a_core(const struct remote *remote, const struct thread *thread)
{
    for (unsigned core = 0; core < remote->core_count; core++)
        if (remote->cores[core].thread == thread)
            return true;
    return false;
}

/* During a switch, the task that a CPU is turning to is still shown as it was saved. */
static struct unspool_registers saved_registers(struct relay *relay)
{
    struct remote *remote = relay->remote;
    struct thread *thread = target_find_thread(remote->target, relay->selected);
    if (relay->staleness == STALE || is_a_core(remote, thread))
        thread = relay_refresh(relay, TASKS_LISTED) ? target_find_thread(remote->target, relay->selected) : NULL;
    struct thread_snapshot saved = {.tid = relay->selected};
    if (!thread || !remote->firmware.rtos)
        return saved.registers;
    if (is_a_core(remote, thread) && crossings_strand(relay->connection, thread, &saved.registers))
        return saved.registers;
    saved.registers.known = 0;
    struct thread_snapshot *snapshot = is_a_core(remote, thread) ? &saved : thread->snapshot;
    if (!snapshot->registers.known && !snapshot->note[0])
        tasks_read_registers(&remote->firmware, snapshot);
    struct unspool_registers registers = snapshot->registers;
    if (remote->arch == &arch_cortex_m && registers_has(&registers, ARM_SP))
        registers_set(&registers, CORTEX_M_PSP, registers.value[ARM_SP]);
    return registers;
}

/* Those that control the chip are the same for every task, as are the constants of RISC-V. */
static bool is_shared(const struct unspool_arch *arch, const struct rsp_register *described,
                      const struct unspool_registers *saved)
{
    unsigned number = arch_register_number(arch, described->name);
    if (window_file_index(arch_windows(arch), described->name) >= 0)
        return false;
    if (number == REGISTER_NONE)
        return !described->is_float;
    if (registers_has(saved, number))
        return false;
    return arch == &arch_cortex_m ? number >= CORTEX_M_MSP
                                  : strcmp(described->name, "zero") == 0 || strcmp(described->name, "gp") == 0;
}

/* False if it is not known, for which the protocol has x's. */
static bool put_value(const struct unspool_arch *arch, const struct unspool_registers *registers, const char *name,
                      size_t size, struct buffer *out)
{
    uint8_t bytes[sizeof(uint64_t)];
    uint64_t value;
    if (size > sizeof bytes || !window_register_value(arch, *registers, name, &value)) {
        for (size_t i = 0; i < size; i++)
            buffer_add_string(out, "xx");
        return false;
    }
    bytes_store(bytes, size, arch->big_endian, value);
    rsp_put_hex(out, bytes, size);
    return true;
}

/* gdb insists on the length that the first reply had. */
static bool read_all(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)arguments;
    if (!is_waiting(relay) && !relay->registers.size)
        return false;
    struct unspool_registers saved = is_waiting(relay) ? saved_registers(relay) : (struct unspool_registers){0};
    if (!read_cpu(relay))
        return true;
    const struct remote *remote = relay->remote;
    struct buffer *reply = request->reply;
    buffer_add(reply, relay->registers.data, relay->registers.size);
    for (size_t i = 0; is_waiting(relay) && i < remote->description.registers.count; i++) {
        const struct rsp_register *described = &remote->description.registers.items[i];
        AUTO_BUFFER struct buffer digits = {0};
        if (2 * (described->offset + described->size) > reply->size || is_shared(remote->arch, described, &saved))
            continue;
        put_value(remote->arch, &saved, described->name, (size_t)described->size, &digits);
        memcpy(reply->data + 2 * described->offset, buffer_string(&digits), digits.size);
    }
    return true;
}

static bool needs_process_stack(const struct remote *remote, const struct unspool_registers *registers)
{
    if (!cortex_m_exception(registers))
        return false;
    AUTO_SURVEY struct survey survey = survey_stack(&remote->firmware, registers);
    return survey.end != UNSPOOL_END_OUTERMOST;
}

/* gdb reads both for most frames, and gives up if one is unavailable. So one that is not known, and that the trace does
 * not need, has a value that no stack pointer can have, which the register's type names. */
static struct unspool_registers stack_pointers(struct relay *relay)
{
    struct unspool_registers registers = {0};
    struct remote *remote = relay->remote;
    if (is_waiting(relay))
        registers = saved_registers(relay);
    else if (!(cpu_register(relay, ARM_STATUS) & CORTEX_M_XPSR_EXCEPTION))
        registers_set(&registers, ARM_SP, registers_read_sp(relay));
    else if (relay_refresh(relay, TASKS_LISTED))
        registers = remote->target->processes->threads->snapshot->registers;
    if (!registers_has(&registers, ARM_SP))
        return registers;
    uint64_t sp = registers.value[ARM_SP];
    bool is_on_task = !cortex_m_exception(&registers) &&
                      (is_waiting(relay) || (remote->firmware.rtos && rtos_task_of_stack(remote->firmware.rtos, sp)));
    registers_set(&registers, CORTEX_M_MSP, UNKNOWN_STACK_POINTER);
    registers_set(&registers, is_on_task ? CORTEX_M_PSP : CORTEX_M_MSP, sp);
    if (!registers_has(&registers, CORTEX_M_PSP) && !needs_process_stack(remote, &registers))
        registers_set(&registers, CORTEX_M_PSP, UNKNOWN_STACK_POINTER);
    return registers;
}

static bool is_added(const struct relay *relay, uint64_t number)
{
    return relay->added_stack_pointers && number - relay->added_stack_pointers < 2;
}

static bool read_one(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    const struct remote *remote = relay->remote;
    uint64_t number = rsp_scan_hex(&arguments);
    if (is_added(relay, number)) {
        struct unspool_registers registers = stack_pointers(relay);
        put_value(remote->arch, &registers, number == relay->added_stack_pointers ? "msp" : "psp", 4, request->reply);
        return true;
    }
    if (!is_waiting(relay))
        return false;
    struct unspool_registers saved = saved_registers(relay);
    for (size_t i = 0; i < remote->description.registers.count; i++) {
        const struct rsp_register *described = &remote->description.registers.items[i];
        if (described->number != number || is_shared(remote->arch, described, &saved))
            continue;
        /* lldb would take the x's for a value. */
        if (!put_value(remote->arch, &saved, described->name, (size_t)described->size, request->reply) &&
            request->connection->dialect == DIALECT_LLDB)
            reply_error(request, ENOENT, "the kernel does not save this register");
        return true;
    }
    return false;
}

static bool write_all(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    (void)arguments;
    if (is_waiting(relay))
        reply_error(request, EROFS, "the registers of a task that waits cannot be changed");
    return is_waiting(relay);
}

static bool write_one(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    if (!is_added(relay, rsp_scan_hex(&arguments)))
        return write_all(relay, request, arguments);
    reply_error(request, EROFS, "the stub does not have this register");
    return true;
}

static bool description_source(struct request *request, struct rsp_scan annex, struct buffer *object)
{
    (void)annex;
    struct relay *relay = relay_of(request);
    const struct rsp_description *description = &relay->remote->description;
    const char *end = rsp_read_object(&relay->remote->client, "features", "target.xml", object) == STATUS_OK
                          ? strstr(buffer_string(object), "</target>")
                          : NULL;
    if (!end) {
        reply_error(request, EIO, "the stub's description cannot be read");
        return false;
    }
    buffer_truncate(object, (size_t)(end - object->data));
    relay->added_stack_pointers = description->registers.items[description->registers.count - 1].number + 1;
    buffer_printf(object,
                  "<feature name=\"org.gnu.gdb.arm.m-system\"><enum id=\"stack_pointer\" size=\"4\">"
                  "<evalue name=\"unknown\" value=\"%d\"/></enum>",
                  UNKNOWN_STACK_POINTER);
    for (unsigned i = 0; i < 2; i++)
        buffer_printf(object,
                      "<reg name=\"%s\" regnum=\"%" PRIu64
                      "\" bitsize=\"32\" type=\"stack_pointer\" save-restore=\"no\"/>",
                      i ? "psp" : "msp", relay->added_stack_pointers + i);
    buffer_add_string(object, "</feature></target>");
    return true;
}

/* Without psp, which QEMU before 8.1 lacks, gdb would look for an interrupted task's frame on the handler's stack. */
static bool describe(struct relay *relay, struct request *request, struct rsp_scan arguments)
{
    const struct remote *remote = relay->remote;
    struct rsp_scan annex = arguments;
    return request->connection->dialect == DIALECT_GDB && remote->arch == &arch_cortex_m &&
           rsp_scan_accept(&annex, "target.xml:") &&
           rsp_description_has_feature(&remote->description, "org.gnu.gdb.arm.m-profile") &&
           !rsp_description_find(&remote->description, remote->arch, CORTEX_M_PSP) &&
           relay_transfer(request, arguments, description_source);
}

const struct intercept register_intercepts[] = {
    {"g", read_all}, {"p", read_one}, {"G", write_all}, {"P", write_one}, {"qXfer:features:read:", describe}, {0},
};
