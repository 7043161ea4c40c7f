/* A library that moves the program's text onto anonymous pages as it is loaded, as huge-page loaders do. */
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static int move_text(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum;
         segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        size_t skew = segment->p_vaddr % 4096, length = (segment->p_memsz + skew + 4095) / 4096 * 4096;
        char *text = (char *)program->dlpi_addr + segment->p_vaddr - skew;
        void *copy = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(memcpy(copy, text, length), length, PROT_READ | PROT_EXEC);
        if (mremap(copy, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, text) != text)
            abort();
    }
    return 1;
}

__attribute__((constructor)) static void start(void)
{
    dl_iterate_phdr(move_text, NULL);
}
