/* The environment, directory and streams that the next program will start with. */
#include "base/cleanup.h"
#include "stub/connection.h"
#include "stub/packets/packet.h"

#include <stdio.h>
#include <string.h>

static char *hex_argument(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    char *text = rsp_scan_hex_string(&scan);
    if (text && rsp_scan_done(&scan))
        return text;
    free(text);
    reply_malformed(request);
    return NULL;
}

/* Takes over `change`. */
static void change_environment(struct request *request, char *change, bool sets)
{
    if (change && sets != (strchr(change, '=') != NULL)) {
        free(change);
        reply_malformed(request);
        return;
    }
    char **slot = change ? ARRAY_PUSH(&request->connection->launch.environment) : NULL;
    if (slot) {
        *slot = change;
        reply_ok(request);
    } else if (request->reply->size == 0) {
        free(change);
        reply_error(request, ENOMEM, "out of memory");
    }
}

static void set_variable(struct request *request)
{
    change_environment(request, strdup(request->arguments), true);
}

static void set_encoded_variable(struct request *request)
{
    change_environment(request, hex_argument(request), true);
}

static void unset_variable(struct request *request)
{
    change_environment(request, hex_argument(request), false);
}

static void reset_environment(struct request *request)
{
    launch_settings_clear_environment(&request->connection->launch);
    reply_ok(request);
}

/* An empty path means the default. gdb leaves "~" for us to expand. */
static void set_path(struct request *request, char **setting)
{
    AUTO_FREE char *path = hex_argument(request);
    if (!path)
        return;
    const char *home = getenv("HOME");
    bool from_home = home && path[0] == '~' && (path[1] == '\0' || path[1] == '/');
    free(TAKE(*setting, NULL));
    if (*path && asprintf(setting, "%s%s", from_home ? home : "", path + from_home) < 0) {
        *setting = NULL;
        reply_error(request, ENOMEM, "out of memory");
    } else {
        reply_ok(request);
    }
}

static void set_directory(struct request *request)
{
    set_path(request, &request->connection->launch.directory);
}

static void set_stream(struct request *request)
{
    const char *name = request->packet->name + strlen("QSetSTD");
    set_path(request, &request->connection->launch.stream_paths[*name == 'I' ? 0 : *name == 'O' ? 1 : 2]);
}

static void set_randomization(struct request *request)
{
    request_flag(request, &request->connection->launch.disable_randomization);
}

static void set_shell(struct request *request)
{
    request_flag(request, &request->connection->launch.use_shell);
}

const struct packet launch_setting_packets[] = {
    {"QEnvironmentHexEncoded", set_encoded_variable, 0, false, "QEnvironmentHexEncoded+"},
    {"QEnvironmentUnset", unset_variable, 0, false, "QEnvironmentUnset+"},
    {"QEnvironmentReset", reset_environment, 0, false, "QEnvironmentReset+"},
    {"QEnvironment", set_variable, NEEDS_LLDB, false, NULL},
    {"QSetWorkingDir", set_directory, 0, false, "QSetWorkingDir+"},
    {"QStartupWithShell", set_shell, NEEDS_GDB, false, "QStartupWithShell+"},
    {"QDisableRandomization", set_randomization, NEEDS_GDB, false, "QDisableRandomization+"},
    {"QSetDisableASLR", set_randomization, NEEDS_LLDB, false, NULL},
    {"QSetSTDIN", set_stream, NEEDS_LLDB, false, NULL},
    {"QSetSTDOUT", set_stream, NEEDS_LLDB, false, NULL},
    {"QSetSTDERR", set_stream, NEEDS_LLDB, false, NULL},
    {"QSetDetachOnError", reply_ok, NEEDS_LLDB, false, NULL},
    {"QLaunchArch", reply_ok, NEEDS_LLDB, false, NULL},
    {0},
};
