/* truncated_files HARM [no-call]: every file that the library opens is a copy, which is then cut to nothing
 * ("truncate") or written over ("overwrite"). With SIGBUS blocked, a single fault is fatal. */
#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unspool.h>

static int copies[64], copy_count, warnings;
static struct unspool_self *self;
static uint64_t pcs[32];
static size_t count;

static int open_copy(void *context, const struct unspool_mapping *mapping)
{
    (void)context;
    int original = open(mapping->path, O_RDONLY);
    if (original < 0)
        return -1;
    int copy = copies[copy_count++] = memfd_create("copy", 0);
    while (sendfile(copy, original, NULL, 1 << 30) > 0)
        continue;
    close(original);
    return dup(copy);
}

static void count_warning(void *context, const char *message)
{
    (void)context;
    warnings += strstr(message, "truncated or overwritten") != NULL;
}

static void harm_copies(const char *harm)
{
    for (int i = 0; i < copy_count; i++) {
        off_t size = lseek(copies[i], 0, SEEK_END);
        CHECK(ftruncate(copies[i], 0) == 0);
        if (strcmp(harm, "overwrite") == 0) {
            CHECK(ftruncate(copies[i], size) == 0);
            memset(mmap(NULL, (size_t)size, PROT_WRITE, MAP_SHARED, copies[i], 0), 0x41, (size_t)size);
        }
    }
}

static void refuse_process_vm_readv(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
}

static int walk_from_libc(const void *left, const void *right)
{
    (void)left, (void)right;
    struct unspool_self_walk walk;
    CHECK(unspool_self_begin(self, NULL, &walk));
    bool met_main = false;
    for (struct unspool_frame frame; unspool_walk_step(walk.walker, &frame);) {
        struct unspool_symbol symbol = {.name = ""};
        unspool_space_symbol(walk.space, frame.lookup_pc, &symbol);
        met_main |= strcmp(symbol.name, "main") == 0;
        CHECK(count == 0 || frame.method == UNSPOOL_METHOD_CFI);
        pcs[count++] = frame.lookup_pc;
    }
    CHECK(met_main && unspool_walk_end(walk.walker, NULL) == UNSPOOL_END_OUTERMOST);
    unspool_self_finish(&walk);
    return 0;
}

int main(int argc, char **argv)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (argc > 2)
        refuse_process_vm_readv();
    struct unspool_accessors accessors;
    unspool_self_accessors(&accessors);
    accessors.open_file = open_copy;
    accessors.warn = count_warning;
    struct unspool_space *unprepared;
    CHECK(unspool_self_create(&(struct unspool_self_options){.accessors = &accessors}, &self) == UNSPOOL_OK);
    CHECK(unspool_space_create(unspool_self_arch(), &accessors, NULL, &unprepared) == UNSPOOL_OK);
    CHECK(unspool_self_add_modules(unprepared) == UNSPOOL_OK);
    CHECK(unspool_space_module_at(unprepared, (uintptr_t)main) &&
          unspool_space_module_at(unprepared, (uintptr_t)qsort));

    harm_copies(argv[1]);
    qsort((int[]){1, 2}, 2, sizeof(int), walk_from_libc);
    CHECK(warnings == 0);

    struct unspool_names *names = unspool_names_create(unprepared, UNSPOOL_NAMES_SOURCE);
    for (size_t i = 0; i < count; i++)
        CHECK(unspool_names_add(names, pcs[i]) == UNSPOOL_OK);
    CHECK(unspool_names_resolve(names) == UNSPOOL_OK && warnings > 0);
    for (size_t i = 0; i < count; i++) {
        const char *function = unspool_names_place(names, pcs[i])->levels[0].function;
        CHECK(!function || !strstr(function, "AAAA"));
    }
    puts("done");
    return 0;
}
