/* Packets that let the target run. Only a CPU can, so a task's id becomes that of its CPU. */
#include "base/cleanup.h"
#include "stub/relay/internal.h"

#include <inttypes.h>
#include <string.h>

static bool is_step(struct rsp_scan action)
{
    return rsp_scan_left(&action) && strchr("sSr", *action.at);
}

/* lldb takes an error for the end of the process, and gdb for a stop. */
static bool refuse_step(struct relay *relay, struct request *request)
{
    static const char why[] =
        "only a task that is running can be stepped; set a breakpoint in this one, and continue\n";
    connection_print(request->connection, why, strlen(why));
    relay->selected = 0;
    buffer_add_string(request->reply, "T02thread:");
    tasks_put_id(relay, relay->shown[relay->stopped_core], request->reply);
    buffer_add_char(request->reply, ';');
    return true;
}

static uint64_t scan_task(struct rsp_scan field)
{
    struct thread_id id = {0};
    if (rsp_scan_left(&field))
        thread_id_scan(&field, &id);
    return id.tid > 0 ? (uint64_t)id.tid : 0;
}

static bool steps_waiting_task(const struct relay *relay, struct rsp_scan actions)
{
    while (rsp_scan_left(&actions)) {
        struct rsp_scan field = rsp_scan_field(&actions, ';');
        if (is_step(rsp_scan_field(&field, ':')) && tasks_core_of(relay, scan_task(field)) < 0)
            return true;
    }
    return false;
}

/* The first that names the CPU, or every thread. Empty if there is none. */
static struct rsp_scan action_for(const struct relay *relay, struct rsp_scan actions, unsigned core)
{
    while (rsp_scan_left(&actions)) {
        struct rsp_scan field = rsp_scan_field(&actions, ';'), action = rsp_scan_field(&field, ':');
        uint64_t task = scan_task(field);
        if (!task || task == relay->shown[core])
            return action;
    }
    return actions;
}

static void put_core(const struct relay *relay, unsigned core, struct buffer *out)
{
    struct rsp_thread_id id = relay->remote->cores[core].id;
    if (id.pid)
        buffer_printf(out, "p%" PRIx64 ".", id.pid);
    rsp_put_number(out, id.tid);
}

/* Gives whether a CPU is stepped. To run a waiting task, the whole chip has to run. */
static bool translate_actions(const struct relay *relay, struct rsp_scan actions, struct buffer *out)
{
    bool steps = false;
    buffer_add_string(out, "vCont");
    for (unsigned core = 0; core < MAX(relay->remote->core_count, 1U); core++) {
        struct rsp_scan action = action_for(relay, actions, core);
        if (!rsp_scan_left(&action))
            continue;
        steps |= is_step(action);
        buffer_printf(out, ";%.*s", (int)rsp_scan_left(&action), action.at);
        if (relay->remote->core_count > 1) {
            buffer_add_char(out, ':');
            put_core(relay, core, out);
        }
    }
    if (out->size == strlen("vCont"))
        buffer_add_string(out, ";c");
    return steps;
}

static void choose_stepped_core(struct relay *relay)
{
    AUTO_BUFFER struct buffer id = {0};
    struct rsp_scan reply;
    put_core(relay, (unsigned)tasks_core_of(relay, relay->resumed), &id);
    rsp_client_ask(&relay->remote->client, &reply, "Hc%s", buffer_string(&id));
}

static bool accept_any(struct rsp_scan *packet, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (rsp_scan_accept(packet, *prefixes))
            return true;
    return false;
}

bool relay_resume(struct relay *relay, struct request *request, struct rsp_scan packet)
{
    static const char *const resumes[] = {"c", "C", "s", "S", "bc", "bs", NULL};
    static const char *const others[] = {"F", "vRun", "vAttach", NULL}; /* the first ends a semihosting call */
    const struct buffer *original = connection_packet(request->connection);
    if (rsp_scan_is(&packet, "?"))
        return relay_forward(relay, request, original, AWAITS_STOP);
    bool steps = is_step(packet) && *packet.at != 'r', has_actions = rsp_scan_accept(&packet, "vCont;");
    if (has_actions || accept_any(&packet, resumes)) {
        if (relay->shows_tasks &&
            (has_actions ? steps_waiting_task(relay, packet) : steps && tasks_core_of(relay, relay->resumed) < 0))
            return refuse_step(relay, request);
        if (tables_precede_resume(relay, request))
            return true;
    } else if (!accept_any(&packet, others)) {
        return false;
    }
    AUTO_BUFFER struct buffer translated = {0};
    if (has_actions && relay->shows_tasks)
        steps = translate_actions(relay, packet, &translated);
    else if (has_actions)
        steps = is_step(packet);
    else if (steps && relay->shows_tasks && relay->remote->core_count > 1)
        choose_stepped_core(relay);
    relay->staleness = steps && relay->staleness != STALE && relay->remote->core_count == 1 ? STEPPED : STALE;
    buffer_truncate(&relay->registers, 0);
    return relay_forward(relay, request, translated.size ? &translated : original, steps ? AWAITS_STEP : AWAITS_STOP);
}
