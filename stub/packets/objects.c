/* What the process and its machine say about themselves, as qXfer objects. */
#include "arch/abi.h"
#include "base/cursor.h"
#include "base/text.h"
#include "stub/connection.h"
#include "stub/host/osdata.h"
#include "stub/host/system.h"
#include "stub/packets/replaced.h"
#include "stub/packets/transfer.h"
#include "target/linux/proc.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    /* A handle costs a register fetch at every stop, and only gdb's Python interface uses it. */
    HANDLE_THREAD_LIMIT = 64,
};

static bool auxv_source(struct request *request, __attribute__((unused)) struct rsp_scan annex, struct buffer *object)
{
    if (process_auxv(request->process, object))
        return true;
    reply_error(request, errno, "cannot read the auxiliary vector: %s", strerror(errno));
    return false;
}

static void read_auxv(struct request *request)
{
    transfer_reply(request, auxv_source);
}

static bool program_source(struct request *request, struct rsp_scan annex, struct buffer *object)
{
    pid_t pid = rsp_scan_left(&annex) ? (pid_t)rsp_scan_hex(&annex) : 0;
    const struct process *process = pid ? target_find_process(request->target, pid) : request->process;
    errno = ESRCH;
    if (rsp_scan_done(&annex) &&
        (process ? process_program_path(process, object) : request->ops->start && proc_program_path(pid, object))) {
        program_check_path(request, buffer_string(object));
        return true;
    }
    reply_error(request, errno, "cannot tell the program's path: %s", strerror(errno));
    return false;
}

static void read_program(struct request *request)
{
    transfer_reply(request, program_source);
}

static bool osdata_source(__attribute__((unused)) struct request *request, struct rsp_scan annex, struct buffer *object)
{
    char type[32];
    snprintf(type, sizeof type, "%.*s", (int)rsp_scan_left(&annex), annex.at);
    osdata_write(type, object);
    return true;
}

static void read_osdata(struct request *request)
{
    transfer_reply(request, osdata_source);
}

static void write_handle(struct buffer *out, struct thread *thread)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    uint64_t pointer;
    if (!arch->linux_abi || !arch->linux_abi->thread_pointer_is_handle || thread->state != THREAD_STOPPED ||
        !thread_pointer(thread, &pointer) || pointer == 0)
        return;
    uint8_t bytes[sizeof pointer];
    bytes_store(bytes, arch->address_size, arch->big_endian, pointer);
    buffer_add_string(out, " handle=\"");
    rsp_put_hex(out, bytes, arch->address_size);
    buffer_add_char(out, '"');
}

static bool threads_source(struct request *request, __attribute__((unused)) struct rsp_scan annex,
                           struct buffer *object)
{
    size_t count = 0;
    buffer_add_string(object, "<threads>");
    for (struct thread *thread = NULL; (thread = target_next_thread(request->target, thread));) {
        char name[THREAD_NAME_SIZE];
        thread_name(thread, name);
        buffer_add_string(object, "<thread id=\"");
        thread_id_write(object, request->connection, thread_id_of(thread));
        buffer_add_string(object, "\" name=\"");
        text_escape_xml(object, name);
        buffer_add_char(object, '"');
        if (++count <= HANDLE_THREAD_LIMIT)
            write_handle(object, thread);
        buffer_add_string(object, "/>");
    }
    buffer_add_string(object, "</threads>");
    return true;
}

static void read_threads(struct request *request)
{
    transfer_reply(request, threads_source);
}

const struct packet object_packets[] = {
    {"qXfer:auxv:read", read_auxv, NEEDS_PROCESS, false, "qXfer:auxv:read+"},
    {"qXfer:exec-file:read", read_program, 0, false, "qXfer:exec-file:read+"},
    {"qXfer:osdata:read", read_osdata, NEEDS_START, false, "qXfer:osdata:read+"},
    {"qXfer:threads:read", read_threads, NEEDS_GDB, false, "qXfer:threads:read+"},
    {0},
};
