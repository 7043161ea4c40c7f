#include "target/observe/parked.h"

#include "base/cleanup.h"
#include "target/linux/ptrace.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    NOTE_LIMIT = 4093,
    LONGEST_CALL = 8,
    RANDOM_LENGTH = 6,
};

struct note {
    uint64_t tid;
    uint64_t sleeps; /* at the stop, which was one */
    uint64_t is_whole;
    struct unspool_registers registers;
};

static int open_if_private(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat file;
    bool is_private = fd >= 0 && fstat(fd, &file) == 0 && file.st_uid == geteuid() && file.st_nlink == 1 &&
                      file.st_mode == (S_IFREG | S_IRUSR | S_IWUSR);
    return is_private ? TAKE(fd, -1) : -1;
}

/* Everyone may write to the folder, so a name that could be foreseen could be taken. */
static int open_notes(bool creates)
{
    char path[48];
    int length = snprintf(path, sizeof path, "/dev/shm/unspool-%u.??????", geteuid()), fd = -1;
    glob_t found = {0};
    struct stat file;
    glob(path, 0, NULL, &found);
    for (size_t i = 0; fd < 0 && i < found.gl_pathc; i++)
        if (lstat(found.gl_pathv[i], &file) == 0 && file.st_uid == geteuid())
            fd = open_if_private(found.gl_pathv[i]);
    globfree(&found);
    memset(path + length - RANDOM_LENGTH, 'X', RANDOM_LENGTH);
    if (fd < 0 && creates && (fd = mkostemp(path, O_CLOEXEC)) >= 0)
        fchmod(fd, S_IRUSR | S_IWUSR); /* whatever the umask */
    return fd;
}

static off_t place_of(pid_t tid)
{
    return (off_t)sizeof(struct note) * (tid % NOTE_LIMIT);
}

void parked_note(pid_t tid, const struct unspool_arch *arch, const struct unspool_registers *registers,
                 struct range stack, bool is_whole)
{
    struct proc_status status;
    AUTO_CLOSE int fd = proc_read_status(tid, &status) ? open_notes(true) : -1;
    if (fd < 0)
        return;
    struct note note = {(uint64_t)tid, status.sleeps, is_whole, {0}};
    FOR_EACH_BIT (number, registers->known)
        if (is_whole || number == arch->pc || number == arch->sp || number == arch->link ||
            (arch->preserved & BIT(number) && range_holds(stack, registers->value[number])))
            registers_set(&note.registers, (unsigned)number, registers->value[number]);
    (void)!pwrite(fd, &note, sizeof note, place_of(tid));
}

/* It is in the same call if it has gone to sleep just once since. On some CPUs the pc at a stop is that of the call. */
enum parking parked_recall(pid_t tid, const struct unspool_arch *arch, struct blocked_thread *thread)
{
    struct note note;
    struct proc_status status;
    AUTO_CLOSE int fd = open_notes(false);
    if (fd < 0 || pread(fd, &note, sizeof note, place_of(tid)) != sizeof note || note.tid != (uint64_t)tid ||
        note.registers.value[arch->sp] != thread->registers.value[arch->sp] ||
        thread->registers.value[arch->pc] - note.registers.value[arch->pc] > LONGEST_CALL ||
        !proc_read_status(tid, &status) || status.state == 't' ||
        !(status.tracer ? ptrace_is_passing_tracer(status.tracer) : status.sleeps == note.sleeps + 1))
        return PARKED_NOT;
    FOR_EACH_BIT (number, note.registers.known & ~thread->registers.known)
        registers_set(&thread->registers, (unsigned)number, note.registers.value[number]);
    return status.tracer ? PARKED_WITH_TRACER : note.is_whole ? PARKED_WHOLE : PARKED_ALONE;
}
