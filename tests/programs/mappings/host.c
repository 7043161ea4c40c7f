/* Waits below a library that is mapped in an unusual way:
 *     host plain FILE
 *     host beside FILE SIZE     its first SIZE bytes, or all with 0, are also mapped as data just below it
 *     host inside FILE OFFSET   it is stored in an archive, whose first page is also mapped as data */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef int entry_function(int (*)(void));

enum {
    PAGE = 4096,
    ROOM = 1 << 20,
};

__attribute__((noipa)) static int rest(void)
{
    puts("ready");
    fflush(stdout);
    return getchar() + 1;
}

static void map_at(char *address, size_t size, int protection, int flags, int fd, size_t offset)
{
    if (mmap(address, size, protection, MAP_PRIVATE | flags, fd, (off_t)offset) != address)
        abort();
}

static entry_function *load_from_archive(int fd, size_t offset)
{
    struct {
        ElfW(Ehdr) file;
        ElfW(Phdr) segments[16];
    } headers;
    char *base = (char *)mmap(NULL, PAGE + ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE;
    if (pread(fd, &headers, sizeof headers, (off_t)offset) < 0)
        abort();
    map_at(base - PAGE, PAGE, PROT_READ, MAP_FIXED, fd, PAGE);
    for (const ElfW(Phdr) *at = headers.segments; at < headers.segments + headers.file.e_phnum; at++)
        if (at->p_type == PT_LOAD)
            map_at(base + at->p_vaddr / PAGE * PAGE, at->p_filesz + at->p_vaddr % PAGE,
                   PROT_READ | (at->p_flags & PF_X ? PROT_EXEC : 0), MAP_FIXED, fd,
                   offset + at->p_offset / PAGE * PAGE);
    return (entry_function *)(base + headers.file.e_entry);
}

int main(int argc, char **argv)
{
    int fd = open(argv[2], O_RDONLY);
    size_t number = argc > 3 ? strtoul(argv[3], NULL, 0) : 0;
    if (strcmp(argv[1], "inside") == 0)
        return load_from_archive(fd, number)(rest) + 1;
    entry_function *entry = (entry_function *)dlsym(dlopen(argv[2], RTLD_NOW), "library_entry");
    Dl_info library;
    dladdr((void *)entry, &library);
    size_t size = number ? number : ((size_t)lseek(fd, 0, SEEK_END) + PAGE - 1) / PAGE * PAGE;
    if (strcmp(argv[1], "beside") == 0)
        map_at((char *)library.dli_fbase - size, size, PROT_READ, MAP_FIXED_NOREPLACE, fd, 0);
    return entry(rest) + 1;
}
