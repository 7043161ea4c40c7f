/* unspool-server. */
#include "stub/log.h"
#include "stub/service.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    EXIT_USAGE = 2,
};

int main(__attribute__((unused)) int argc, char **argv)
{
    struct invocation line;
    AUTO_BUFFER struct buffer message = {0};
    enum invocation_outcome outcome = invocation_parse(argv, false, &line, &message);
    if (outcome == INVOCATION_ANSWERED)
        return fputs(buffer_string(&message), stdout) < 0;
    if (outcome == INVOCATION_REFUSED) {
        log_error("%s", buffer_string(&message));
        return EXIT_USAGE;
    }
    return service_run(&line, NULL) ? EXIT_SUCCESS : EXIT_FAILURE;
}
