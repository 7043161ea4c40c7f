/* Prints a backtrace from a signal handler, with no call that is unsafe there.
 *
 *     cc -O2 crash_handler.c $(pkg-config --cflags --libs unspool) -o crash_handler */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unspool.h>

static struct unspool_self *self;

static void print(const char *text)
{
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        _exit(EXIT_FAILURE);
}

static void print_frame(struct unspool_space *space, const struct unspool_frame *frame)
{
    char address[] = "0x0000000000000000  ";
    for (int i = 0; i < 16; i++)
        address[17 - i] = "0123456789abcdef"[(frame->pc >> (4 * i)) & 15];
    struct unspool_symbol symbol;
    print(address);
    print(unspool_space_symbol(space, frame->lookup_pc, &symbol) == UNSPOOL_OK ? symbol.name : "?");
    print("\n");
}

static void report_crash(int number, siginfo_t *info, void *context)
{
    (void)info;
    struct unspool_self_walk walk;
    if (unspool_self_begin(self, context, &walk)) {
        for (struct unspool_frame frame; unspool_walk_step(walk.walker, &frame);)
            print_frame(walk.space, &frame);
        print(unspool_end_name(unspool_walk_end(walk.walker, NULL)));
        print("\n");
        unspool_self_finish(&walk);
    }
    raise(number); /* SA_RESETHAND has put the default action back */
}

static int *volatile nowhere;

__attribute__((noinline)) static int crash(void)
{
    return *nowhere;
}

int main(void)
{
    static char handler_stack[64 << 10]; /* so that a stack overflow can be reported too */
    stack_t stack = {.ss_sp = handler_stack, .ss_size = sizeof handler_stack};
    struct sigaction action = {.sa_sigaction = report_crash, .sa_flags = (int)(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND)};
    if (unspool_self_create(NULL, &self) != UNSPOOL_OK || sigaltstack(&stack, NULL) ||
        sigaction(SIGSEGV, &action, NULL))
        return EXIT_FAILURE;
    return crash() + 1;
}
