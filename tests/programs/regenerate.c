/* Stops twice in generated code at one address, which its perf map names differently each time. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
{
    static const unsigned char trap_and_return[] = {0xcc, 0xc3};
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, trap_and_return, sizeof trap_and_return);
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    for (int round = 0; round < 2; round++) {
        FILE *map = fopen(path, "a");
        fprintf(map, "%lx 10 %s\n", (unsigned long)code, round ? "second_block" : "first_block");
        fclose(map);
        ((void (*)(void))code)();
    }
    return unlink(path);
}
