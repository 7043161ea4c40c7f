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

static void change_environment(struct request *request, const char *change, bool sets)
{
    char *copy = NULL;
    if (sets != (strchr(change, '=') != NULL)) {
        reply_malformed(request);
    } else if ((copy = strdup(change)) && ARRAY_ADD(&request->connection->launch.environment, copy)) {
        reply_ok(request);
    } else {
        free(copy);
        reply_error(request, ENOMEM, "out of memory");
    }
}

static void set_variable(struct request *request)
{
    change_environment(request, request->arguments, true);
}

static void change_encoded_variable(struct request *request)
{
    AUTO_FREE char *change = hex_argument(request);
    if (change)
        change_environment(request, change, strcmp(request->packet->name, "QEnvironmentUnset") != 0);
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
    {"QEnvironmentHexEncoded", change_encoded_variable, NEEDS_START, false, "QEnvironmentHexEncoded+"},
    {"QEnvironmentUnset", change_encoded_variable, NEEDS_START, false, "QEnvironmentUnset+"},
    {"QEnvironmentReset", reset_environment, NEEDS_START, false, "QEnvironmentReset+"},
    {"QEnvironment", set_variable, NEEDS_LLDB | NEEDS_START, false, NULL},
    {"QSetWorkingDir", set_directory, NEEDS_START, false, "QSetWorkingDir+"},
    {"QStartupWithShell", set_shell, NEEDS_GDB | NEEDS_START, false, "QStartupWithShell+"},
    {"QDisableRandomization", set_randomization, NEEDS_GDB | NEEDS_START, false, "QDisableRandomization+"},
    {"QSetDisableASLR", set_randomization, NEEDS_LLDB | NEEDS_START, false, NULL},
    {"QSetSTDIN", set_stream, NEEDS_LLDB | NEEDS_START, false, NULL},
    {"QSetSTDOUT", set_stream, NEEDS_LLDB | NEEDS_START, false, NULL},
    {"QSetSTDERR", set_stream, NEEDS_LLDB | NEEDS_START, false, NULL},
    {"QSetDetachOnError", reply_ok, NEEDS_LLDB | NEEDS_START, false, NULL},
    {"QLaunchArch", reply_ok, NEEDS_LLDB | NEEDS_START, false, NULL},
    {0},
};
