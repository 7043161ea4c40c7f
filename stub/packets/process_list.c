/* The process list of lldb's platform mode. Its numbers are decimal. */
#include "base/build_size.h"
#include "base/cleanup.h"
#include "rsp/fields.h"
#include "stub/connection.h"
#include "stub/host/system.h"
#include "target/linux/process_view.h"

#include <ctype.h>
#include <regex.h>
#include <string.h>

enum {
    PATTERN_LIMIT = 128,
    PLUS_LIMIT = 5,
};

enum number_key {
    KEY_PID,
    KEY_PARENT,
    KEY_USER,
    KEY_GROUP,
    KEY_EFFECTIVE_USER,
    KEY_EFFECTIVE_GROUP,
    KEY_COUNT,
};

static const struct {
    const char *in_filter;
    const char *in_reply;
} keys[KEY_COUNT] = {{"pid", "pid"}, {"parent_pid", "ppid"}, {"uid", "uid"},
                     {"gid", "gid"}, {"euid", "euid"},       {"egid", "egid"}};

struct summary {
    uint64_t numbers[KEY_COUNT];
    bool traced;
    struct buffer path;
};

struct filter {
    uint64_t numbers[KEY_COUNT];
    unsigned given; /* bit n is set if numbers[n] is */
    bool all_users;
    struct buffer name;
    struct rsp_scan name_match;
};

/* The matches that have yet to be sent. */
struct listing {
    pid_array ids;
    size_t next;
};

static void release_listing(void *state)
{
    free(((struct listing *)state)->ids.items);
}

/* False for what has no program: a kernel thread, a zombie, or a process that we may not look into. */
static bool summarise(pid_t pid, struct summary *summary)
{
    struct proc_status status;
    *summary = (struct summary){0};
    if (!proc_read_status(pid, &status))
        return false;
    *summary = (struct summary){.numbers = {(uint64_t)pid, (uint64_t)status.parent, status.uid, status.gid,
                                            status.effective_uid, status.effective_gid},
                                .traced = status.tracer != 0};
    return proc_program_path(pid, &summary->path);
}

/* The C library copies what a `+` or a count repeats, and backtracks for a back reference, without any bound. */
static bool is_tame_pattern(const char *pattern)
{
    unsigned pluses = 0;
    for (const char *at = pattern; *at; at++) {
        pluses += *at == '+';
        if (*at == '{' || (*at == '\\' && at[1] && isdigit((unsigned char)*++at)))
            return false;
    }
    return pluses <= PLUS_LIMIT && strlen(pattern) <= PATTERN_LIMIT;
}

/* The C library's regular expressions would be a tenth of a board's whole server. */
static bool matches_pattern(const char *pattern, const char *name)
{
    regex_t compiled;
    if (IS_SMALL_BUILD || regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&compiled, name, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

static bool matches_name(const struct filter *filter, const char *path)
{
    const char *wanted = buffer_string(&filter->name), *name = strchr(wanted, '/') ? path : basename(path);
    size_t length = strlen(name), wanted_length = strlen(wanted);
    if (rsp_scan_is(&filter->name_match, "starts_with"))
        return strncmp(name, wanted, wanted_length) == 0;
    if (rsp_scan_is(&filter->name_match, "ends_with"))
        return length >= wanted_length && strcmp(name + length - wanted_length, wanted) == 0;
    if (rsp_scan_is(&filter->name_match, "contains"))
        return strstr(name, wanted) != NULL;
    if (rsp_scan_is(&filter->name_match, "regex"))
        return matches_pattern(wanted, name);
    return wanted_length == 0 || strcmp(name, wanted) == 0;
}

static bool matches(const struct filter *filter, pid_t pid)
{
    struct summary summary;
    bool found = summarise(pid, &summary) && pid != getpid() && !summary.traced &&
                 (filter->all_users || geteuid() == 0 || summary.numbers[KEY_USER] == geteuid()) &&
                 matches_name(filter, summary.path.data);
    FOR_EACH_BIT (key, filter->given)
        found &= filter->numbers[key] == summary.numbers[key];
    buffer_free(&summary.path);
    return found;
}

static struct filter parse_filter(struct rsp_scan scan)
{
    struct filter filter = {0};
    while (rsp_scan_left(&scan)) {
        struct rsp_scan value = rsp_scan_field(&scan, ';'), key = rsp_scan_field(&value, ':');
        if (rsp_scan_is(&key, "name"))
            rsp_scan_hex_buffer(&value, &filter.name);
        else if (rsp_scan_is(&key, "name_match"))
            filter.name_match = value;
        else if (rsp_scan_is(&key, "all_users"))
            filter.all_users = rsp_scan_is(&value, "1") || rsp_scan_is(&value, "true");
        for (unsigned i = 0; i < KEY_COUNT; i++) {
            if (rsp_scan_is(&key, keys[i].in_filter)) {
                filter.numbers[i] = rsp_scan_decimal(&value);
                filter.given |= 1U << i;
            }
        }
    }
    return filter;
}

static void write_arguments(struct buffer *out, pid_t pid)
{
    AUTO_BUFFER struct buffer line = {0};
    if (!proc_read(pid, "cmdline", &line) || line.size == 0)
        return;
    for (size_t at = 0; at < line.size; at += strlen(line.data + at) + 1) {
        buffer_add_string(out, at ? "-" : "args:");
        rsp_put_hex_string(out, line.data + at);
    }
    buffer_add_char(out, ';');
}

static bool write_process(struct buffer *out, pid_t pid)
{
    struct summary summary;
    bool found = summarise(pid, &summary);
    AUTO_BUFFER struct buffer path = summary.path;
    if (!found)
        return false;
    for (size_t i = 0; i < KEY_COUNT; i++)
        buffer_printf(out, "%s:%u;", keys[i].in_reply, (unsigned)summary.numbers[i]);
    /* lldb loads the program by this name, so that of a replaced one must keep its " (deleted)". */
    AUTO_BUFFER struct buffer mapped = {0};
    reply_put_text(out, "name", summary.traced && proc_read_link(pid, "exe", &mapped) ? mapped.data : path.data);
    write_arguments(out, pid);
    const struct unspool_arch *arch = process_arch(pid);
    if (arch)
        reply_put_text(out, "triple", arch->triple);
    return true;
}

static void list_next(struct request *request)
{
    struct listing *listing = connection_state(request->connection, sizeof *listing, release_listing);
    while (listing && listing->next < listing->ids.count)
        if (write_process(request->reply, listing->ids.items[listing->next++]))
            return;
    reply_error(request, ESRCH, "there are no more processes");
}

static void list_first(struct request *request)
{
    struct listing *listing = connection_state(request->connection, sizeof *listing, release_listing);
    if (!listing || !proc_list_processes(&listing->ids)) {
        reply_error(request, errno, "cannot list processes: %s", strerror(errno));
        return;
    }
    struct filter filter = parse_filter(request_scan(request));
    AUTO_BUFFER struct buffer name = filter.name;
    if (rsp_scan_is(&filter.name_match, "regex") && !is_tame_pattern(buffer_string(&name))) {
        listing->ids.count = 0;
        reply_error(request, E2BIG, "the pattern is too complex");
        return;
    }
    size_t kept = 0;
    for (size_t i = 0; i < listing->ids.count; i++)
        if (matches(&filter, listing->ids.items[i]))
            listing->ids.items[kept++] = listing->ids.items[i];
    listing->ids.count = kept;
    listing->next = 0;
    list_next(request);
}

static unsigned id_argument(const struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    uint64_t id = rsp_scan_decimal(&scan);
    return rsp_scan_done(&scan) && id < UINT32_MAX ? (unsigned)id : UINT32_MAX;
}

/* This is how lldb finds the program of a target that is not this machine. */
static bool write_own_process(struct buffer *out, const struct target *target, pid_t pid)
{
    const struct process *process = target_find_process(target, pid);
    AUTO_BUFFER struct buffer path = {0};
    if (!process || !process_program_path(process, &path))
        return false;
    buffer_printf(out, "pid:%d;", process->pid);
    reply_put_text(out, "name", buffer_string(&path));
    reply_put_text(out, "triple", process->cpu.arch->triple);
    return true;
}

static void describe_one(struct request *request)
{
    pid_t pid = (pid_t)id_argument(request);
    if (!(request->ops->start ? write_process(request->reply, pid)
                              : write_own_process(request->reply, request->target, pid)))
        reply_error(request, ESRCH, "there is no such process");
}

static void reply_name(struct request *request, bool (*look_up)(unsigned id, struct buffer *name))
{
    AUTO_BUFFER struct buffer name = {0};
    if (look_up(id_argument(request), &name) && name.size)
        rsp_put_hex(request->reply, name.data, name.size);
    else
        reply_error(request, ENOENT, "that id has no name");
}

static void user_name(struct request *request)
{
    reply_name(request, system_user_name);
}

static void group_name(struct request *request)
{
    reply_name(request, system_group_name);
}

const struct packet process_list_packets[] = {
    {"qfProcessInfo", list_first, NEEDS_START, false, NULL}, {"qsProcessInfo", list_next, NEEDS_START, false, NULL},
    {"qProcessInfoPID", describe_one, 0, false, NULL},       {"qUserName", user_name, NEEDS_START, false, NULL},
    {"qGroupName", group_name, NEEDS_START, false, NULL},    {0},
};
