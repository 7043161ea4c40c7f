#include "target/observe/leak_checker.h"

#include "arch/linux_calls.h"
#include "base/cleanup.h"
#include "target/linux/host.h"
#include "target/linux/proc.h"
#include "unwind/elf/image.h"

#include <elf.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>

static bool holds_any(const void *bytes, size_t size, const char *const *words)
{
    while (*words && !(size && memmem(bytes, size, *words, strlen(*words))))
        words++;
    return *words;
}

/* The dynamic strings name its library, or what its runtime exports where that is linked in. */
static bool is_linked(pid_t pid)
{
    static const char *const names[] = {"libasan.", "liblsan.",     "libhwasan.", "__asan_",
                                        "__lsan_",  "__sanitizer_", NULL};
    AUTO_CLOSE int fd = proc_open(pid, "exe", O_RDONLY);
    struct image *image = NULL;
    struct span strings;
    bool is_found = fd >= 0 && image_open(fd, &image) == STATUS_OK &&
                    image_section_bytes(image, image_section_named(image, ".dynstr"), &strings) == STATUS_OK &&
                    holds_any(strings.data, strings.size, names);
    image_close(image);
    return is_found;
}

static bool is_preloaded(pid_t pid)
{
    static const char *const names[] = {"libasan.", "liblsan.", "libclang_rt.asan", NULL};
    AUTO_BUFFER struct buffer environment = {0};
    if (!proc_read(pid, "environ", &environment))
        return false;
    for (const char *entry = environment.data; entry < environment.data + environment.size; entry += strlen(entry) + 1)
        if (strncmp(entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0)
            return holds_any(entry, strlen(entry), names);
    return false;
}

bool leak_checker_is_in(pid_t pid)
{
    return is_linked(pid) || is_preloaded(pid);
}

bool leak_checker_is_starting(struct regcache *registers)
{
    uint64_t number;
    struct proc_call call;
    return host_system_call_number(registers, &number) &&
           (int)number == linux_call_number(registers->cpu->arch, CALL_CLONE) &&
           proc_read_call(registers->tid, &call) && call.arguments[0] & CLONE_UNTRACED;
}
