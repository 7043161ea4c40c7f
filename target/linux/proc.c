#include "target/linux/proc.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/cursor.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    READ_CHUNK = 4096,
    PATH_SIZE = 128,
    KEPT_LIMIT = 64,
    LOOK_LIMIT = 8,
    STAT_FIELDS_BEFORE_FLAGS = 6,
};

/* A task's flags. */
enum {
    IO_WORKER = 0x10,
    KERNEL_THREAD = 0x200000,
};

static int focus = -1;

static const char *const kept_names[] = {"mem", "maps", "auxv", "exe"};
static struct kept_files {
    pid_t pid;
    int fds[COUNT_OF(kept_names)];
} kept[KEPT_LIMIT];

static struct kept_files *kept_for(pid_t pid)
{
    for (size_t i = 0; i < KEPT_LIMIT; i++)
        if (kept[i].pid == pid)
            return &kept[i];
    return NULL;
}

void proc_close_kept(pid_t pid)
{
    struct kept_files *files = kept_for(pid);
    for (size_t i = 0; files && i < COUNT_OF(kept_names); i++)
        cleanup_close(&files->fds[i]);
    if (files)
        files->pid = 0;
}

void proc_keep_open(pid_t pid)
{
    proc_close_kept(pid);
    struct kept_files *files = kept_for(0);
    for (size_t i = 0; files && i < COUNT_OF(kept_names); i++)
        files->fds[i] = proc_open(pid, kept_names[i], i == 0 ? O_RDWR : O_RDONLY);
    if (files)
        files->pid = pid;
}

static int reopen_kept(pid_t tid, const char *name)
{
    struct proc_status status;
    for (size_t i = 0; i < COUNT_OF(kept_names); i++) {
        const struct kept_files *files =
            strcmp(name, kept_names[i]) == 0 && proc_read_status(tid, &status) ? kept_for(status.process) : NULL;
        if (files && lseek(files->fds[i], 0, SEEK_SET) == 0)
            return fcntl(files->fds[i], F_DUPFD_CLOEXEC, 0);
    }
    errno = EACCES;
    return -1;
}

int proc_open(pid_t pid, const char *name, int flags)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = open(path, flags | O_CLOEXEC);
    return fd < 0 && errno == EACCES ? reopen_kept(pid, name) : fd;
}

bool proc_read(pid_t pid, const char *name, struct buffer *out)
{
    AUTO_CLOSE int fd = proc_open(pid, name, O_RDONLY);
    if (fd < 0)
        return false;
    while (out->size < PROC_FILE_LIMIT) {
        size_t before = out->size;
        char *room = buffer_extend(out, READ_CHUNK);
        if (!room)
            return false;
        ssize_t count = read(fd, room, READ_CHUNK);
        buffer_truncate(out, before + (size_t)MAX(count, 0));
        if (count <= 0)
            return count == 0;
    }
    errno = EFBIG;
    return false;
}

bool proc_read_link(pid_t pid, const char *name, struct buffer *out)
{
    char path[PATH_SIZE];
    char destination[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    ssize_t size = readlink(path, destination, sizeof destination);
    if (size < 0)
        return false;
    buffer_add(out, destination, (size_t)size);
    return !out->failed;
}

bool proc_program_path(pid_t pid, struct buffer *out)
{
    static const char deleted[] = " (deleted)";
    size_t start = out->size, length = sizeof deleted - 1;
    if (!proc_read_link(pid, "exe", out))
        return false;
    if (out->size - start > length && strcmp(out->data + out->size - length, deleted) == 0)
        buffer_truncate(out, out->size - length);
    return true;
}

/* The number in the given column (from 0) of a line of the status file, or 0. */
static unsigned status_field(const char *text, const char *label, unsigned column)
{
    char *at = strstr(text, label);
    if (!at)
        return 0;
    unsigned long value = strtoul(at + strlen(label), &at, 10);
    while (column-- > 0)
        value = strtoul(at, &at, 10);
    return (unsigned)value;
}

static pid_t last_status_field(const char *text, const char *label, pid_t otherwise)
{
    char *at = strstr(text, label);
    for (at = at ? at + strlen(label) : ""; *at == '\t';)
        otherwise = (pid_t)strtol(at + 1, &at, 10);
    return otherwise;
}

/* The line holds a mask in hex, which is 128 bits wide on MIPS. */
static struct proc_signals status_signals(const char *text, const char *label)
{
    struct proc_signals signals = {0};
    const char *at = strstr(text, label);
    for (at = at ? at + strlen(label) : ""; isxdigit(*at); at++)
        signals = (struct proc_signals){{signals.words[0] << 4 | strtoul((char[]){*at, '\0'}, NULL, 16),
                                         signals.words[1] << 4 | signals.words[0] >> 60}};
    return signals;
}

bool proc_read_status(pid_t tid, struct proc_status *status)
{
    AUTO_BUFFER struct buffer file = {0};
    if (!proc_read(tid, "status", &file))
        return false;
    const char *text = buffer_string(&file);
    const char *state = strstr(text, "\nState:\t");
    if (!state) {
        errno = ESRCH;
        return false;
    }
    *status = (struct proc_status){
        .state = state[strlen("\nState:\t")],
        .process = (pid_t)status_field(text, "\nTgid:", 0),
        .parent = (pid_t)status_field(text, "\nPPid:", 0),
        .tracer = (pid_t)status_field(text, "\nTracerPid:", 0),
        .inner_id = last_status_field(text, "\nNSpid:", tid),
        .uid = status_field(text, "\nUid:", 0),
        .effective_uid = status_field(text, "\nUid:", 1),
        .gid = status_field(text, "\nGid:", 0),
        .effective_gid = status_field(text, "\nGid:", 1),
        .seccomp_mode = status_field(text, "\nSeccomp:", 0),
        .seccomp_filters = status_field(text, "\nSeccomp_filters:", 0),
        .thread_count = status_field(text, "\nThreads:", 0),
        .sleeps = status_field(text, "\nvoluntary_ctxt_switches:", 0),
        .preemptions = status_field(text, "\nnonvoluntary_ctxt_switches:", 0),
        .blocked = status_signals(text, "\nSigBlk:\t"),
        .ignored = status_signals(text, "\nSigIgn:\t"),
        .caught = status_signals(text, "\nSigCgt:\t"),
    };
    struct proc_signals own = status_signals(text, "\nSigPnd:\t"), shared = status_signals(text, "\nShdPnd:\t");
    status->pending = shared;
    for (size_t i = 0; i < COUNT_OF(own.words); i++) {
        uint64_t open = ~status->blocked.words[i], caught = status->caught.words[i];
        status->has_caught_signal |= ((own.words[i] | shared.words[i]) & open & caught) != 0;
        status->has_unhandled_signal |= (shared.words[i] & open & ~caught) != 0;
    }
    return true;
}

void proc_focus_on(pid_t pid)
{
    cleanup_close(&focus);
    focus = pid ? proc_open(pid, "task", O_PATH) : -1;
}

/* The process's own `stat` would add up all its threads. */
static int open_thread_file(pid_t tid, const char *name)
{
    char path[PATH_SIZE / 2];
    snprintf(path, sizeof path, "task/%d/%s", tid, name);
    int fd = focus < 0 ? -1 : openat(focus, path + strlen("task/"), O_RDONLY | O_CLOEXEC);
    return fd < 0 ? proc_open(tid, path, O_RDONLY) : fd;
}

/* For a file that one read gives whole. */
static bool read_whole(int fd, char *text, size_t size)
{
    ssize_t count = fd < 0 ? -1 : pread(fd, text, size - 1, 0);
    text[MAX(count, 0)] = '\0';
    return count > 0;
}

static bool read_thread_file(pid_t tid, const char *name, char *text, size_t size)
{
    AUTO_CLOSE int fd = open_thread_file(tid, name);
    return read_whole(fd, text, size);
}

int proc_open_schedule(pid_t tid)
{
    return open_thread_file(tid, "schedstat");
}

void proc_wait_channel(pid_t tid, char *name, size_t size)
{
    if (read_thread_file(tid, "wchan", name, size) && name[0] == '0')
        name[0] = '\0';
}

pid_t proc_only_child(pid_t pid)
{
    struct proc_status status;
    char text[PATH_SIZE], *rest = text;
    long child = proc_read_status(pid, &status) && status.thread_count == 1 &&
                         read_thread_file(pid, "children", text, sizeof text)
                     ? strtol(text, &rest, 10)
                     : 0;
    return child && !strtol(rest, NULL, 10) ? (pid_t)child : 0;
}

static char *skip_field(char *at)
{
    at += strspn(at, " ");
    return at + strcspn(at, " ");
}

/* The file is "ID (NAME) STATE" and numbers, and the name may hold anything. */
bool proc_read_thread(pid_t tid, struct proc_thread *thread)
{
    char text[2 * PATH_SIZE];
    char *name = read_thread_file(tid, "stat", text, sizeof text) ? strchr(text, '(') : NULL;
    char *rest = name ? strrchr(name, ')') : NULL;
    if (!rest || !rest[1])
        return false;
    *rest++ = '\0';
    snprintf(thread->name, sizeof thread->name, "%s", name + 1);
    thread->state = rest[1];
    thread->parent = (pid_t)strtol(skip_field(rest), NULL, 10);
    for (int i = 0; i < STAT_FIELDS_BEFORE_FLAGS; i++)
        rest = skip_field(rest);
    unsigned long flags = strtoul(rest, NULL, 10);
    thread->is_kernel_thread = flags & KERNEL_THREAD;
    thread->is_kernel_worker = flags & IO_WORKER;
    return true;
}

/* schedstat counts the times that it was given a CPU. A kernel without that counts those that it left one, which says
 * the same of a thread that has been seen off the CPU. */
uint64_t proc_count_turns(pid_t tid, int schedule)
{
    char text[PATH_SIZE];
    uint64_t turns = read_whole(schedule, text, sizeof text) ? strtoull(skip_field(skip_field(text)), NULL, 10) : 0;
    struct proc_call call;
    struct proc_status status;
    return turns                                                          ? turns
           : proc_read_call(tid, &call) && proc_read_status(tid, &status) ? (uint64_t)status.sleeps + status.preemptions
                                                                          : 0;
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) == 0 ? (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec : 0;
}

uint64_t proc_cpu_time(pid_t pid)
{
    clockid_t clock;
    uint64_t own = read_clock(CLOCK_THREAD_CPUTIME_ID);
    return read_clock(CLOCK_THREAD_CPUTIME_ID) != own && clock_getcpuclockid(pid, &clock) == 0 ? read_clock(clock) : 0;
}

/* The file is "running", "-1 SP PC" outside a system call, or "NUMBER ARGUMENTS... SP PC". */
bool proc_read_call(pid_t tid, struct proc_call *call)
{
    char text[2 * PATH_SIZE];
    if (!read_thread_file(tid, "syscall", text, sizeof text))
        return false;
    uint64_t words[1 + COUNT_OF(call->arguments) + 2] = {0};
    size_t count = 0;
    for (char *rest = text; rest && count < COUNT_OF(words);)
        words[count++] = strtoull(strsep(&rest, " "), NULL, 0);
    if (count < 3) {
        errno = EBUSY;
        return false;
    }
    *call = (struct proc_call){
        .in_call = count == COUNT_OF(words), .number = words[0], .sp = words[count - 2], .pc = words[count - 1]};
    memcpy(call->arguments, words + 1, sizeof call->arguments);
    return true;
}

bool proc_is_dead(pid_t tid)
{
    struct proc_status status;
    if (!proc_read_status(tid, &status))
        return errno == ENOENT || errno == ESRCH;
    return status.state == 'Z' || status.state == 'X';
}

/* An exec moves a thread to the leader's id, where one look can miss it. */
pid_t proc_live_thread(pid_t pid)
{
    pid_array tids = {0};
    pid_t live = 0;
    for (int look = 0; look < LOOK_LIMIT && !live; look++) {
        live = proc_is_dead(pid) ? 0 : pid;
        size_t count = !live && proc_list_threads(pid, &tids) ? tids.count : 0;
        for (size_t i = 0; i < count && !live; i++)
            live = proc_is_dead(tids.items[i]) ? 0 : tids.items[i];
    }
    free(tids.items);
    return live;
}

void proc_thread_name(pid_t pid, pid_t tid, char name[PROC_NAME_SIZE])
{
    char file[PATH_SIZE / 2];
    snprintf(file, sizeof file, "task/%d/comm", tid);
    AUTO_CLOSE int fd = proc_open(pid, file, O_RDONLY);
    ssize_t size = fd < 0 ? 0 : read(fd, name, PROC_NAME_SIZE);
    name[size > 0 ? size - 1 : 0] = '\0';
}

static bool list_numbered_entries(const char *path, pid_array *ids)
{
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    ids->count = 0;
    bool complete = true;
    for (const struct dirent *entry; complete && (entry = readdir(directory));) {
        long id = strtol(entry->d_name, NULL, 10);
        complete = id <= 0 || ARRAY_ADD(ids, (pid_t)id);
    }
    closedir(directory);
    return complete;
}

bool proc_list_threads(pid_t pid, pid_array *ids)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    return list_numbered_entries(path, ids);
}

bool proc_list_descriptors(pid_t pid, pid_array *ids)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    return list_numbered_entries(path, ids);
}

bool proc_list_processes(pid_array *ids)
{
    return list_numbered_entries("/proc", ids);
}

static bool is_listed(const pid_array *ids, pid_t id)
{
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return true;
    return false;
}

bool proc_add_descendants(pid_array *ids)
{
    pid_array all = {0}, parents = {0};
    bool ok = proc_list_processes(&all);
    for (size_t i = 0; ok && i < all.count; i++) {
        struct proc_thread leader;
        ok = ARRAY_ADD(&parents, proc_read_thread(all.items[i], &leader) ? leader.parent : 0);
    }
    for (size_t next = 0; ok && next < ids->count; next++)
        for (size_t i = 0; ok && i < all.count; i++)
            if (parents.items[i] == ids->items[next] && all.items[i] != getpid() && !is_listed(ids, all.items[i]) &&
                proc_live_thread(all.items[i]))
                ok = ARRAY_ADD(ids, all.items[i]);
    cleanup_free(&all.items);
    cleanup_free(&parents.items);
    return ok;
}

/* A newline is the one character of a path that the kernel escapes. */
static void restore_newlines(char *path)
{
    static const char escape[] = "\\012";
    while ((path = strstr(path, escape))) {
        memmove(path + 1, path + strlen(escape), strlen(path + strlen(escape)) + 1);
        *path = '\n';
    }
}

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
static void parse_mapping(char *line, struct unspool_mapping *mapping)
{
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + (*line == '-'), &line, 16);
    if (strnlen(line, 5) == 5)
        mapping->permissions = (line[1] == 'r' ? UNSPOOL_READ : 0U) | (line[2] == 'w' ? UNSPOOL_WRITE : 0U) |
                               (line[3] == 'x' ? UNSPOOL_EXECUTE : 0U);
    mapping->offset = strtoull(skip_field(line), &line, 16);
    line = skip_field(skip_field(line));
    line += strspn(line, " ");
    restore_newlines(line);
    mapping->path = *line ? line : NULL;
}

bool proc_read_maps(pid_t pid, struct proc_maps *maps)
{
    maps->mappings.count = 0;
    buffer_truncate(&maps->text, 0);
    return proc_read(pid, "maps", &maps->text) && proc_maps_parse(maps);
}

bool proc_maps_parse(struct proc_maps *maps)
{
    maps->mappings.count = 0;
    for (char *line = maps->text.data, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        struct unspool_mapping *mapping = ARRAY_PUSH(&maps->mappings);
        if (!mapping)
            return false;
        parse_mapping(line, mapping);
    }
    return true;
}

void proc_maps_free(struct proc_maps *maps)
{
    free(maps->mappings.items);
    buffer_free(&maps->text);
    *maps = (struct proc_maps){0};
}
