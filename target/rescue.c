#include "target/rescue.h"

#include "base/common.h"

#include <signal.h>
#include <unistd.h>

static pid_t owner; /* the child that reads debug information inherits the handlers */
static void (*volatile pending_action)(void *context);
static void *volatile pending_context;

static void rescue(int signal_number)
{
    if (getpid() == owner && pending_action)
        pending_action(pending_context);
    raise(signal_number);
}

void rescue_install(void)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGSEGV, SIGABRT};
    struct sigaction action = {.sa_handler = rescue, .sa_flags = (int)SA_RESETHAND}, before;
    sigfillset(&action.sa_mask);
    owner = getpid();
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(signals[i], &action, NULL);
}

void rescue_set(void (*action)(void *context), void *context)
{
    pending_action = NULL;
    pending_context = context;
    pending_action = action;
}
