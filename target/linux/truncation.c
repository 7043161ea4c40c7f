#include "target/linux/truncation.h"

#include "base/common.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

static const char *volatile unwarned_program;
static size_t page_size;

static void warn_once(void)
{
    static const char text[] =
        ": warning: a file was truncated while it was being read, so frames or names may be missing\n";
    const char *program = unwarned_program;
    if (!program)
        return;
    const struct iovec parts[] = {{(char *)program, strlen(program)}, {(char *)text, sizeof text - 1}};
    if (writev(STDERR_FILENO, parts, COUNT_OF(parts)) != 0)
        unwarned_program = NULL;
}

static void replace_lost_page(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    void *page = (void *)((uintptr_t)info->si_addr & ~(page_size - 1));
    if (info->si_code == BUS_ADRERR &&
        mmap(page, page_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
        warn_once();
    } else {
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved;
}

void survive_truncated_files(const char *program)
{
    unwarned_program = program;
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO}, NULL);
}
