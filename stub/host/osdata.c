#include "stub/host/osdata.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "stub/host/peer.h"
#include "stub/host/system.h"
#include "target/linux/proc.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    FIELD_LIMIT = 40,
    STAT_PROCESSOR = 36, /* counting from the field after the name */
    NAME_SIZE = 64,
};

/* A line cut at its blanks. Fields that it lacks are "". */
struct fields {
    const char *at[FIELD_LIMIT];
};

static struct fields split(char *line)
{
    struct fields fields;
    for (size_t i = 0; i < FIELD_LIMIT; i++) {
        line += strspn(line, " \t");
        fields.at[i] = line;
        line += strcspn(line, " \t");
        if (*line)
            *line++ = 0;
    }
    return fields;
}

PRINTF_LIKE(3) static void column(struct buffer *out, const char *name, const char *format, ...)
{
    AUTO_BUFFER struct buffer value = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&value, format, arguments);
    va_end(arguments);
    buffer_add_string(out, "<column name=\"");
    text_escape_xml(out, name);
    buffer_add_string(out, "\">");
    text_escape_xml(out, buffer_string(&value));
    buffer_add_string(out, "</column>");
}

/* Columns that need more than copying. Each takes a number. */
typedef void column_writer(struct buffer *out, const char *name, long value);

static void user_column(struct buffer *out, const char *name, long user)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!system_user_name((uid_t)user, &text))
        buffer_printf(&text, "%ld", user);
    column(out, name, "%s", buffer_string(&text));
}

static void group_column(struct buffer *out, const char *name, long group)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!system_group_name((gid_t)group, &text))
        buffer_printf(&text, "%ld", group);
    column(out, name, "%s", buffer_string(&text));
}

static void name_column(struct buffer *out, const char *name, long pid)
{
    char text[PROC_NAME_SIZE];
    proc_thread_name((pid_t)pid, (pid_t)pid, text);
    column(out, name, "%s", text);
}

static void command_line_column(struct buffer *out, const char *name, long pid)
{
    AUTO_BUFFER struct buffer line = {0};
    char kernel_thread[PROC_NAME_SIZE];
    if (proc_read((pid_t)pid, "cmdline", &line) && line.size) {
        for (size_t i = 0; i + 1 < line.size; i++)
            if (!line.data[i])
                line.data[i] = ' ';
        column(out, name, "%s", line.data);
        return;
    }
    proc_thread_name((pid_t)pid, (pid_t)pid, kernel_thread);
    column(out, name, "[%s]", kernel_thread);
}

static void time_column(struct buffer *out, const char *name, long seconds)
{
    char text[NAME_SIZE] = "";
    if (seconds && ctime_r(&(time_t){seconds}, text))
        text[strcspn(text, "\n")] = 0;
    column(out, name, "%s", text);
}

static unsigned last_core(pid_t pid, pid_t tid)
{
    char file[NAME_SIZE];
    AUTO_BUFFER struct buffer text = {0};
    snprintf(file, sizeof file, "task/%d/stat", tid);
    char *name_end = proc_read(pid, file, &text) ? strrchr(text.data, ')') : NULL;
    return name_end ? (unsigned)strtoul(split(name_end + 1).at[STAT_PROCESSOR], NULL, 10) : 0;
}

static void cores_column(struct buffer *out, pid_t pid)
{
    pid_array threads = {0};
    bool used[CPU_SETSIZE] = {0};
    for (size_t i = proc_list_threads(pid, &threads) ? threads.count : 0; i > 0; i--)
        used[last_core(pid, threads.items[i - 1]) % CPU_SETSIZE] = true;
    free(threads.items);
    AUTO_BUFFER struct buffer list = {0};
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        if (used[core])
            buffer_printf(&list, "%s%zu", list.size ? "," : "", core);
    column(out, "cores", "%s", buffer_string(&list));
}

static void process_item(struct buffer *out, pid_t pid)
{
    struct proc_status status;
    if (!proc_read_status(pid, &status))
        return;
    buffer_add_string(out, "<item>");
    column(out, "pid", "%d", pid);
    user_column(out, "user", (long)status.effective_uid);
    command_line_column(out, "command", pid);
    cores_column(out, pid);
    buffer_add_string(out, "</item>");
}

static void group_item(struct buffer *out, pid_t pid)
{
    pid_t group = getpgid(pid);
    if (group <= 0)
        return;
    buffer_add_string(out, "<item>");
    column(out, "pgid", "%d", group);
    name_column(out, "leader command", group);
    column(out, "pid", "%d", pid);
    command_line_column(out, "command line", pid);
    buffer_add_string(out, "</item>");
}

static void begin_item_of(struct buffer *out, pid_t pid)
{
    buffer_add_string(out, "<item>");
    column(out, "pid", "%d", pid);
    name_column(out, "command", pid);
}

static void thread_items(struct buffer *out, pid_t pid)
{
    pid_array threads = {0};
    size_t count = proc_list_threads(pid, &threads) ? threads.count : 0;
    for (size_t i = 0; i < count; i++) {
        begin_item_of(out, pid);
        column(out, "tid", "%d", threads.items[i]);
        column(out, "core", "%u", last_core(pid, threads.items[i]));
        buffer_add_string(out, "</item>");
    }
    free(threads.items);
}

static void file_items(struct buffer *out, pid_t pid)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "/proc/%d/fd", pid);
    DIR *directory = opendir(name);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        AUTO_BUFFER struct buffer path = {0};
        snprintf(name, sizeof name, "fd/%.16s", entry->d_name);
        if (!proc_read_link(pid, name, &path))
            continue;
        begin_item_of(out, pid);
        column(out, "file descriptor", "%s", entry->d_name);
        column(out, "name", "%s", path.data);
        buffer_add_string(out, "</item>");
    }
    closedir(directory);
}

/* A column that is one field of a line, copied unless it has a writer. */
struct field_column {
    const char *name;
    uint8_t field;
    column_writer *write;
};

struct table {
    const char *type;
    const char *title;
    const char *description;
    void (*for_process)(struct buffer *out, pid_t pid);
    void (*for_line)(struct buffer *out, const struct table *table, const char *file, char *line);
    const char *files[4]; /* under /proc */
    const struct field_column *columns;
};

static void listed_item(struct buffer *out, const struct table *table, __attribute__((unused)) const char *file,
                        char *line)
{
    struct fields fields = split(line);
    if (!*fields.at[0] || strcmp(fields.at[0], "key") == 0)
        return;
    buffer_add_string(out, "<item>");
    for (const struct field_column *each = table->columns; each->name; each++)
        if (each->write)
            each->write(out, each->name, strtol(fields.at[each->field], NULL, 10));
        else
            column(out, each->name, "%s", fields.at[each->field]);
    buffer_add_string(out, "</item>");
}

static void endpoint_columns(struct buffer *out, const char *side, const char *field, int family)
{
    char name[NAME_SIZE], text[INET6_ADDRSTRLEN] = "";
    struct peer_endpoint endpoint = peer_parse_endpoint(field);
    inet_ntop(family, &endpoint.address.s6_addr[family == AF_INET ? 12 : 0], text, sizeof text);
    snprintf(name, sizeof name, "%s address", side);
    column(out, name, "%s", text);
    snprintf(name, sizeof name, "%s port", side);
    column(out, name, "%u", endpoint.port);
}

static void socket_item(struct buffer *out, __attribute__((unused)) const struct table *table, const char *file,
                        char *line)
{
    static const char states[][12] = {"UNKNOWN",   "ESTABLISHED", "SYN_SENT",   "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2",
                                      "TIME_WAIT", "CLOSE",       "CLOSE_WAIT", "LAST_ACK", "LISTEN",    "CLOSING"};
    struct fields fields = split(line);
    if (!strchr(fields.at[0], ':'))
        return;
    int family = strchr(file, '6') ? AF_INET6 : AF_INET;
    unsigned long state = strtoul(fields.at[3], NULL, 16);
    buffer_add_string(out, "<item>");
    endpoint_columns(out, "local", fields.at[1], family);
    endpoint_columns(out, "remote", fields.at[2], family);
    column(out, "state", "%s", states[state < COUNT_OF(states) ? state : 0]);
    user_column(out, "user", strtol(fields.at[7], NULL, 10));
    column(out, "family", "%s", family == AF_INET ? "INET" : "INET6");
    column(out, "protocol", "%s", strstr(file, "tcp") ? "STREAM" : "DGRAM");
    buffer_add_string(out, "</item>");
}

/* Each CPU is a paragraph of "key : value" lines. An item is open while the output ends with a column. */
static void cpu_line(struct buffer *out, __attribute__((unused)) const struct table *table,
                     __attribute__((unused)) const char *file, char *line)
{
    bool in_item = !out->failed && strcmp(out->data + out->size - strlen("</column>"), "</column>") == 0;
    char *colon = strchr(line, ':');
    if (in_item != (colon != NULL))
        buffer_add_string(out, in_item ? "</item>" : "<item>");
    if (!colon)
        return;
    const char *value = colon + 1 + strspn(colon + 1, " \t");
    while (colon > line && (colon[-1] == ' ' || colon[-1] == '\t'))
        colon--;
    *colon = 0;
    column(out, line, "%s", value);
}

#define OWNER_COLUMNS(first)                                                                                        \
    {"user", first, user_column}, {"group", (first) + 1, group_column}, {"creator user", (first) + 2, user_column}, \
    {                                                                                                               \
        "creator group", (first) + 3, group_column                                                                  \
    }

static const struct field_column module_columns[] = {
    {"name", 0, NULL},
    {"size", 1, NULL},
    {"num uses", 2, NULL},
    {"dependencies", 3, NULL},
    {"status", 4, NULL},
    {"address", 5, NULL},
    {0},
};

static const struct field_column queue_columns[] = {
    {"key", 0, NULL},
    {"msqid", 1, NULL},
    {"permissions", 2, NULL},
    {"num used bytes", 3, NULL},
    {"num messages", 4, NULL},
    {"last msgsnd() command", 5, name_column},
    {"last msgrcv() command", 6, name_column},
    OWNER_COLUMNS(7),
    {"last msgsnd() time", 11, time_column},
    {"last msgrcv() time", 12, time_column},
    {"last msgctl() time", 13, time_column},
    {0},
};

static const struct field_column semaphore_columns[] = {
    {"key", 0, NULL},
    {"semid", 1, NULL},
    {"permissions", 2, NULL},
    {"num semaphores", 3, NULL},
    OWNER_COLUMNS(4),
    {"last semop() time", 8, time_column},
    {"last semctl() time", 9, time_column},
    {0},
};

static const struct field_column shared_memory_columns[] = {
    {"key", 0, NULL},
    {"shmid", 1, NULL},
    {"permissions", 2, NULL},
    {"size", 3, NULL},
    {"creator command", 4, name_column},
    {"last op. command", 5, name_column},
    {"num attached", 6, NULL},
    OWNER_COLUMNS(7),
    {"last shmat() time", 11, time_column},
    {"last shmdt() time", 12, time_column},
    {"last shmctl() time", 13, time_column},
    {0},
};

static const struct table tables[] = {
    {"cpus", "CPUs", "Each processor", .for_line = cpu_line, .files = {"cpuinfo"}},
    {"files", "File descriptors", "Each open file of each process", .for_process = file_items},
    {"modules", "Kernel modules", "Each loaded kernel module", NULL, listed_item, {"modules"}, module_columns},
    {"msg", "Message queues", "Each System V message queue", NULL, listed_item, {"sysvipc/msg"}, queue_columns},
    {"processes", "Processes", "Each process", .for_process = process_item},
    {"procgroups", "Process groups", "Each process, with its group", .for_process = group_item},
    {"semaphores", "Semaphores", "Each System V semaphore set", NULL, listed_item, {"sysvipc/sem"}, semaphore_columns},
    {"shm", "Shared memory", "Each System V memory segment", NULL, listed_item, {"sysvipc/shm"}, shared_memory_columns},
    {"sockets", "Sockets", "Each TCP and UDP socket", .for_line = socket_item,
     .files = {"net/tcp", "net/udp", "net/tcp6", "net/udp6"}},
    {"threads", "Threads", "Each thread", .for_process = thread_items},
};

static void write_lines(struct buffer *out, const struct table *table, const char *file)
{
    char name[NAME_SIZE];
    AUTO_BUFFER struct buffer text = {0};
    snprintf(name, sizeof name, "../%s", file);
    char *rest = proc_read(getpid(), name, &text) ? text.data : NULL;
    while (rest)
        table->for_line(out, table, file, strsep(&rest, "\n"));
}

static void write_table(struct buffer *out, const struct table *table)
{
    pid_array ids = {0};
    size_t count = table->for_process && proc_list_processes(&ids) ? ids.count : 0;
    for (size_t i = 0; i < count; i++)
        table->for_process(out, ids.items[i]);
    free(ids.items);
    for (size_t i = 0; i < COUNT_OF(table->files) && table->files[i]; i++)
        write_lines(out, table, table->files[i]);
}

static void write_types(struct buffer *out)
{
    for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++) {
        buffer_add_string(out, "<item>");
        column(out, "Type", "%s", table->type);
        column(out, "Description", "%s", table->description);
        column(out, "Title", "%s", table->title);
        buffer_add_string(out, "</item>");
    }
}

void osdata_write(const char *type, struct buffer *out)
{
    const struct table *table = NULL;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (strcmp(tables[i].type, type) == 0)
            table = &tables[i];
    if (!table && *type)
        return;
    buffer_printf(out, "<osdata type=\"%s\">", table ? type : "types");
    if (table)
        write_table(out, table);
    else
        write_types(out);
    buffer_add_string(out, "</osdata>");
}
