/* One stack with a function for each rung, and stacks that are damaged. It says "ready" and then blocks. */
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, noclone))

void without_tables(void (*next)(void));
void undecodable(void (*next)(void));
void with_wrong_table(void (*next)(void));
void with_stale_table(void (*next)(void), const char *old_return);
void with_three_opinions(void (*next)(void));
void with_lost_frame_pointer(void (*next)(void));
void with_dead_buffer(void (*next)(void));
extern const char after_small_call[], after_large_call[], after_library_call[];

static volatile int sink;

OWN_FRAME static void block(void)
{
    char byte;
    sink = (int)write(STDOUT_FILENO, "ready\n", 6);
    sink = (int)read(STDIN_FILENO, &byte, 1);
    _exit(0);
}

OWN_FRAME static void handler(int number)
{
    block();
    sink = number;
}

static void skip_one_byte(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]++;
}

OWN_FRAME static void with_cfi(void)
{
    sink = raise(SIGUSR1);
}

OWN_FRAME static void before_undecodable(void)
{
    undecodable(with_cfi);
    sink++;
}

OWN_FRAME static void litter(int depth)
{
    if (depth)
        litter(depth - 1);
    sink++;
}

OWN_FRAME static void smash(int byte)
{
    char *volatile frame = __builtin_frame_address(0);
    memset(frame, byte, 64);
    block();
}

/* Runs `block` from an anonymous mapping of noise, with no frame pointer to go by. */
static void run_from_noise(void)
{
    static const uint8_t call[] = {0x31, 0xed, 0x50, 0xff, 0xd7}; /* xor %ebp,%ebp; push %rax; call *%rdi */
    uint8_t *code = mmap(NULL, 8192, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint32_t noise = 1;
    for (size_t i = 0; i < 8192; i++, noise = noise * 1664525 + 1013904223)
        code[i] = (uint8_t)(noise >> 24);
    memcpy(code + 4096, call, sizeof call);
    ((void (*)(void (*)(void)))(code + 4096))(block);
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "";
    signal(SIGUSR1, handler);
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = skip_one_byte, .sa_flags = SA_SIGINFO}, NULL);
    if (strcmp(scene, "mixed") == 0)
        without_tables(before_undecodable);
    if (strcmp(scene, "wrong-table") == 0)
        with_wrong_table(block);
    if (strcmp(scene, "stale-table") == 0)
        with_stale_table(block, after_small_call);
    if (strcmp(scene, "stale-table-large") == 0)
        with_stale_table(block, after_large_call);
    if (strcmp(scene, "stale-table-library") == 0 && getppid())
        with_stale_table(block, after_library_call);
    if (strcmp(scene, "three-opinions") == 0)
        with_three_opinions(block);
    if (strcmp(scene, "lost-frame-pointer") == 0)
        with_lost_frame_pointer(block);
    if (strcmp(scene, "litter") == 0) {
        litter(200);
        with_dead_buffer(block);
    }
    if (strcmp(scene, "noise") == 0)
        run_from_noise();
    smash(strcmp(scene, "zeroed") == 0 ? 0 : 'A');
    return sink;
}
