/* The server's search for thread-local storage, turned on its own process, so that it runs where ptrace does not.
 * For the program and each library that it is given, it must agree with the dynamic linker, in two threads. */
#include "arch/abi.h"
#include "target/ops.h"
#include "target/space.h"
#include "target/tls.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

__thread int in_program __attribute__((aligned(64), visibility("default"))) = 1;
static struct process self;

/* A pipe turns a bad address into an error. */
size_t process_read_through_space(__attribute__((unused)) struct process *process, uint64_t address, void *bytes,
                                  size_t size)
{
    static int ends[2];
    if (!ends[1] && pipe(ends) != 0)
        abort();
    ssize_t count = write(ends[1], (void *)(uintptr_t)address, size);
    return count > 0 ? (size_t)read(ends[0], bytes, (size_t)count) : 0;
}

static bool read_auxv(__attribute__((unused)) const struct process *process, struct buffer *out)
{
    static const unsigned long types[] = {AT_PHDR, AT_PHNUM, AT_ENTRY};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        buffer_add(out, (unsigned long[]){types[i], getauxval(types[i])}, 2 * sizeof(long));
    return true;
}

static bool read_thread_pointer(__attribute__((unused)) struct thread *thread, uint64_t *pointer)
{
#ifdef __powerpc64__
    __asm__("mr %0, 13" : "=r"(*pointer));
#elif defined(__powerpc__)
    uintptr_t value;
    __asm__("mr %0, 2" : "=r"(value));
    *pointer = value;
#elif defined(__hppa__)
    uintptr_t value;
    __asm__("mfctl %%cr27, %0" : "=r"(value));
    *pointer = value;
#else
    *pointer = (uintptr_t)__builtin_thread_pointer();
#endif
    return true;
}

static void check(const char *path, const char *variable)
{
    void *module = dlopen(path, RTLD_NOW), *link_map, *expected;
    struct thread thread = {.process = &self};
    uint64_t found = 0;
    /* Looking a variable up gives this thread its block. */
    if (!module || !dlsym(module, variable) || dlinfo(module, RTLD_DI_LINKMAP, &link_map) != 0 ||
        dlinfo(module, RTLD_DI_TLS_DATA, &expected) != 0)
        abort();
    enum status status = tls_block_address(&thread, (uintptr_t)link_map, &found);
    printf("%s %s\n", variable, status == STATUS_OK && found == (uintptr_t)expected ? "found" : "missed");
}

static void *check_all(void *loaded)
{
    check(NULL, "in_program");
    check("libc.so.6", "errno");
    check(loaded, "in_loaded");
    return NULL;
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct target_ops ops = {.thread_pointer = read_thread_pointer, .auxv = read_auxv};
    static struct target target = {.ops = &ops};
    self.target = &target;
    extern const struct linux_abi LINUX_ABI;
    struct unspool_arch arch = {
        .linux_abi = &LINUX_ABI, .address_size = sizeof(void *), .big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__};
    self.cpu.arch = &arch;
    check_all(argv[1]);
    pthread_t thread;
    pthread_create(&thread, NULL, check_all, argv[1]);
    return pthread_join(thread, NULL);
}
