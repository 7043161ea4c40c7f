#include "target/linux/proc.h"

#include "base/cleanup.h"
#include "base/cursor.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    READ_CHUNK = 4096,
    PATH_SIZE = 128,
};

int proc_open(pid_t pid, const char *name, int flags)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, flags | O_CLOEXEC);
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

static uint64_t status_mask(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 16) : 0;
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
        .uid = status_field(text, "\nUid:", 0),
        .effective_uid = status_field(text, "\nUid:", 1),
        .gid = status_field(text, "\nGid:", 0),
        .effective_gid = status_field(text, "\nGid:", 1),
        .seccomp_mode = status_field(text, "\nSeccomp:", 0),
        .seccomp_filters = status_field(text, "\nSeccomp_filters:", 0),
        .thread_count = status_field(text, "\nThreads:", 0),
        .shadow_stack = strstr(text, "_features:\tshstk") != NULL,
        .has_signal =
            (status_mask(text, "\nSigPnd:") | status_mask(text, "\nShdPnd:")) & ~status_mask(text, "\nSigBlk:"),
    };
    return true;
}

/* The file is "running", "-1 SP PC" outside a system call, or "NUMBER ARGUMENTS... SP PC". */
bool proc_read_call(pid_t tid, struct proc_call *call)
{
    AUTO_BUFFER struct buffer file = {0};
    if (!proc_read(tid, "syscall", &file))
        return false;
    uint64_t words[1 + COUNT_OF(call->arguments) + 2] = {0};
    size_t count = 0;
    for (char *rest = file.data; rest && count < COUNT_OF(words);)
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

bool proc_list_processes(pid_array *ids)
{
    return list_numbered_entries("/proc", ids);
}

static char *skip_field(char *at)
{
    at += strspn(at, " ");
    return at + strcspn(at, " ");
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
