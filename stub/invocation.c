#include "stub/invocation.h"

#include "base/text.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

struct parser {
    char **next;
    struct invocation *options;
    struct buffer *message;
    const char *address;
    unsigned baud;
    bool as_lldb_server;
    bool attach;
    bool keep_serving;
    bool answered;
};

enum value {
    VALUE_NONE,
    VALUE_OPTIONAL, /* only after '=' */
    VALUE_REQUIRED,
};

struct flag {
    const char *name;
    enum value value;
    bool (*apply)(struct parser *parser, const struct flag *flag, const char *value);
    size_t member; /* of struct invocation, for the functions that set one */
    const char *usage;
    const char *help; /* NULL hides the flag */
};

static bool refuse(struct parser *parser, const char *problem, const char *word)
{
    buffer_add_string(parser->message, problem);
    if (word) {
        buffer_add_string(parser->message, ": ");
        text_escape_terminal(parser->message, word);
    }
    return false;
}

static bool word_is(const char *word, size_t length, const char *name)
{
    return strlen(name) == length && strncasecmp(name, word, length) == 0;
}

static void *member_of(struct parser *parser, const struct flag *flag)
{
    return (char *)parser->options + flag->member;
}

static bool parse_int(const char *text, int *value)
{
    uint64_t number = 0;
    bool valid = text_parse_number(text, 10, &number) && number <= INT_MAX;
    *value = (int)number;
    return valid;
}

#define APPLY(name)                                                                                                  \
    static bool name(__attribute__((unused)) struct parser *parser, __attribute__((unused)) const struct flag *flag, \
                     __attribute__((unused)) const char *value)

APPLY(set_switch)
{
    *(bool *)member_of(parser, flag) = strncmp(flag->name, "--no-", 5) != 0;
    return true;
}

APPLY(set_text)
{
    *(const char **)member_of(parser, flag) = value;
    return true;
}

APPLY(set_number)
{
    return parse_int(value, member_of(parser, flag)) || refuse(parser, "not a number", value);
}

APPLY(ignore)
{
    return true;
}

APPLY(set_baud)
{
    int baud;
    if (!parse_int(value, &baud) || baud == 0)
        return refuse(parser, "not a baud rate", value);
    parser->baud = (unsigned)baud;
    return true;
}

APPLY(set_listen)
{
    parser->address = value;
    return true;
}

APPLY(set_shell_expands)
{
    parser->options->server.shell_expands = true;
    return true;
}

APPLY(set_keep_serving)
{
    parser->keep_serving = true;
    return true;
}

APPLY(allow_network)
{
    const char *problem = *value ? admission_allow(&parser->options->admission, value) : "--allow needs an address";
    return !problem || refuse(parser, problem, *value ? value : NULL);
}

/* Only lldb-server takes a name. */
static bool set_attach_target(struct parser *parser, const char *target)
{
    if (!target)
        return refuse(parser, "--attach needs a process id", NULL);
    if (parse_int(target, &parser->options->attach_pid) && parser->options->attach_pid > 0)
        return true;
    parser->options->attach_pid = 0;
    parser->options->attach_name = target;
    return parser->as_lldb_server || refuse(parser, "not a process id", target);
}

APPLY(set_attach)
{
    if (!value && !parser->as_lldb_server)
        return parser->attach = true;
    return set_attach_target(parser, value || !*parser->next ? value : *parser->next++);
}

APPLY(set_wrapper)
{
    char **first = parser->next;
    while (*parser->next && strcmp(*parser->next, "--") != 0)
        parser->next++;
    if (!*parser->next || parser->next == first)
        return refuse(parser, "--wrapper needs a command, and then --", NULL);
    *parser->next++ = NULL;
    parser->options->server.wrapper = first;
    return true;
}

APPLY(disable_packets)
{
    static const struct {
        const char *name;
        unsigned packets;
    } names[] = {
        {"vCont", DISABLE_VCONT},
        {"vConts", DISABLE_VCONT_STEP},
        {"T", DISABLE_T_REPLY},
        {"Tthread", DISABLE_STOP_THREAD},
        {"qC", DISABLE_QC},
        {"qfThreadInfo", DISABLE_THREAD_INFO},
        {"threads", DISABLE_VCONT | DISABLE_STOP_THREAD | DISABLE_QC | DISABLE_THREAD_INFO},
    };
    for (size_t length; *value; value += length + (value[length] == ',')) {
        length = strcspn(value, ",");
        size_t i = 0;
        while (i < COUNT_OF(names) && !word_is(value, length, names[i].name))
            i++;
        if (i == COUNT_OF(names))
            return refuse(parser, "only vCont, vConts, T, Tthread, qC, qfThreadInfo and threads can be disabled, not",
                          value);
        parser->options->server.disabled_packets |= names[i].packets;
    }
    return true;
}

APPLY(show_version)
{
    buffer_add_string(parser->message, "unspool-server " UNSPOOL_VERSION "\n");
    parser->answered = true;
    return false;
}

APPLY(show_help);

#define AT(member) offsetof(struct invocation, member)

static const struct flag flags[] = {
    {"--attach", VALUE_OPTIONAL, set_attach, 0, "", "debug the running process PID"},
    {"--multi", VALUE_NONE, set_switch, AT(server.multi), "", "stay up with no process; the client runs or attaches"},
    {"--once", VALUE_NONE, set_switch, AT(server.once), "", "exit when the first client leaves"},
    {"--wrapper", VALUE_NONE, set_wrapper, 0, " COMMAND... --", "start programs through COMMAND"},
    {"--disable-randomization", VALUE_NONE, set_switch, AT(server.disable_randomization), "",
     "fix addresses (the default)"},
    {"--no-disable-randomization", VALUE_NONE, set_switch, AT(server.disable_randomization), "",
     "leave addresses random"},
    {"--startup-with-shell", VALUE_NONE, set_switch, AT(server.startup_with_shell), "",
     "start programs by a shell (the default)"},
    {"--no-startup-with-shell", VALUE_NONE, set_switch, AT(server.startup_with_shell), "", "start programs directly"},
    {"--no-escape-args", VALUE_NONE, set_shell_expands, 0, "", "let the shell expand ARGS"},
    {"--baud", VALUE_REQUIRED, set_baud, 0, " RATE", "set a serial line's speed"},
    {"--reverse-connect", VALUE_NONE, set_switch, AT(reverse_connect), "", "connect to a client that listens at COMM"},
    {"--fd", VALUE_REQUIRED, set_number, AT(fd), " N", "use an inherited connection instead of COMM"},
    {"--allow", VALUE_REQUIRED, allow_network, 0, " CIDR|any", "admit other machines; may be repeated"},
    {"--allow-any-user", VALUE_NONE, set_switch, AT(admission.any_user), "", "admit every user of this machine"},
    {"--read-only", VALUE_NONE, set_switch, AT(server.read_only), "",
     "refuse whatever would change a process or a file"},
    {"--no-synthesis", VALUE_NONE, set_switch, AT(server.synthesis), "",
     "give the debugger only the target's own files"},
    {"--public-port", VALUE_REQUIRED, set_number, AT(public_port), " PORT",
     "the port that lldb's platform sees, if forwarded"},
    {"--port-file", VALUE_REQUIRED, set_text, AT(port_file), " FILE", "write the port there when listening"},
    {"--pipe", VALUE_REQUIRED, set_number, AT(port_fd), " N", "write the port to a descriptor"},
    {"--setsid", VALUE_NONE, set_switch, AT(new_session), "", "leave the terminal's session"},
    {"--disable-packet", VALUE_REQUIRED, disable_packets, 0, "=LIST", "answer these packets as unknown"},
    {"--debug", VALUE_OPTIONAL, set_switch, AT(debug), "", "log every packet"},
    {"--debug-file", VALUE_REQUIRED, set_text, AT(debug_file), "=FILE", "log there instead of to standard error"},
    {"--debug-format", VALUE_REQUIRED, set_text, AT(debug_format), "=timestamp", "put the time on each logged line"},
    {"--help", VALUE_NONE, show_help, 0, "", "print this"},
    {"--version", VALUE_NONE, show_version, 0, "", "print the version"},

    /* The peers' other spellings. */
    {.name = "-h", .apply = show_help},
    {.name = "-S", .apply = set_switch, .member = AT(new_session)},
    {.name = "--remote-debug", .apply = set_switch, .member = AT(debug)},
    {.name = "--event-loop-debug", .apply = ignore},
    {.name = "--native-regs", .apply = ignore},
    {.name = "--server", .apply = set_keep_serving},
    {.name = "--listen", .value = VALUE_REQUIRED, .apply = set_listen},
    {.name = "--log-channels", .value = VALUE_REQUIRED, .apply = set_switch, .member = AT(debug)},
    {.name = "--log-file", .value = VALUE_REQUIRED, .apply = set_text, .member = AT(debug_file)},
    {.name = "--named-pipe", .value = VALUE_REQUIRED, .apply = set_text, .member = AT(port_file)},
    {.name = "--socket-file", .value = VALUE_REQUIRED, .apply = set_text, .member = AT(port_file)},
    {.name = "--gdbserver-port", .value = VALUE_REQUIRED, .apply = ignore},
    {.name = "--min-gdbserver-port", .value = VALUE_REQUIRED, .apply = ignore},
    {.name = "--max-gdbserver-port", .value = VALUE_REQUIRED, .apply = ignore},
};

APPLY(show_help)
{
    buffer_add_string(parser->message,
                      "Usage: unspool-server [OPTIONS] COMM PROGRAM [ARGS...]\n"
                      "       unspool-server [OPTIONS] --attach COMM PID\n"
                      "       unspool-server [OPTIONS] --multi COMM\n"
                      "       unspool-server gdbserver [OPTIONS] COMM [--attach PID|NAME] [-- PROGRAM [ARGS...]]\n"
                      "       unspool-server platform [OPTIONS] [--server] --listen COMM\n"
                      "A debug server for gdb and lldb.\n\n"
                      "COMM is [HOST]:PORT, [IPV6]:PORT, unix:PATH, a serial device, or - or stdio.\n"
                      "With no HOST it listens on every interface. Port 0 picks a free one.\n"
                      "Another machine is admitted only if --allow or UNSPOOL_ALLOW names it,\n"
                      "or if it is the ssh client that started the server.\n\n");
    for (const struct flag *each = flags; each->help; each++)
        buffer_printf(parser->message, "  %s%-*s %s\n", each->name, 27 - (int)strlen(each->name), each->usage,
                      each->help);
    parser->answered = true;
    return false;
}

static bool parse_flag(struct parser *parser)
{
    const char *word = *parser->next++;
    size_t length = strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : NULL;
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (!word_is(word, length, flag->name))
            continue;
        if (value && flag->value == VALUE_NONE)
            return refuse(parser, "this option takes no value", word);
        if (!value && flag->value == VALUE_REQUIRED && !(value = *parser->next++))
            return refuse(parser, "this option needs a value", word);
        return flag->apply(parser, flag, value);
    }
    return refuse(parser, "unknown option", word);
}

/* Options may stand on either side of COMM. The first other word, or "--" after COMM, ends them. */
static bool parse_words(struct parser *parser)
{
    for (const char *word; (word = *parser->next);) {
        bool has_address = parser->address || parser->options->fd >= 0;
        if (strcmp(word, "--") == 0) {
            parser->next++;
            if (has_address)
                break;
        } else if (word[0] == '-' && word[1]) {
            if (!parse_flag(parser))
                return false;
        } else if (has_address) {
            break;
        } else {
            parser->address = *parser->next++;
        }
    }
    return true;
}

static bool parse_address(struct parser *parser)
{
    struct invocation *options = parser->options;
    struct rsp_address *address = &options->address;
    if (options->fd >= 0)
        return !parser->address || refuse(parser, "--fd takes the place of an address", parser->address);
    if (!parser->address)
        return refuse(parser, "no address to listen on; see --help", NULL);
    if (!rsp_address_parse(parser->address, address, parser->message))
        return false;
    address->baud = parser->baud;
    /* To lldb-server a missing host is loopback, and a path is a socket. */
    if (parser->as_lldb_server && !address->host[0] && !strchr(parser->address, '*'))
        memcpy(address->host, "localhost", sizeof "localhost");
    if (parser->as_lldb_server && address->transport == RSP_SERIAL && strncmp(address->path, "/dev/", 5) != 0)
        address->transport = RSP_UNIX;
    return !parser->baud || address->transport == RSP_SERIAL || refuse(parser, "--baud needs a serial line", NULL);
}

static bool parse_target(struct parser *parser)
{
    struct invocation *options = parser->options;
    if (parser->attach && !set_attach_target(parser, *parser->next++))
        return false;
    bool attaches = options->attach_pid || options->attach_name;
    if (*parser->next && attaches)
        return refuse(parser, "cannot both attach and run a program", *parser->next);
    if (*parser->next)
        options->program = parser->next;
    if (parser->as_lldb_server) {
        options->server.multi |= !attaches && !options->program;
        options->server.once |= !parser->keep_serving;
        options->server.startup_with_shell = false;
    }
    return attaches || options->program || options->server.multi ||
           refuse(parser, "nothing to debug: name a program, or use --attach or --multi", NULL);
}

static bool is_mode(const char *word, const char *mode)
{
    return word && (strcmp(word, mode) == 0 || (word[0] == mode[0] && !word[1]));
}

enum invocation_outcome invocation_parse(char **argv, bool has_target, struct invocation *options,
                                         struct buffer *message)
{
    *options =
        (struct invocation){.fd = -1,
                            .port_fd = -1,
                            .server = {.disable_randomization = true, .startup_with_shell = true, .synthesis = true}};
    struct parser parser = {.next = argv + (argv[0] != NULL), .options = options, .message = message};
    parser.as_lldb_server = is_mode(*parser.next, "gdbserver") || is_mode(*parser.next, "platform");
    if (is_mode(*parser.next, "version"))
        show_version(&parser, NULL, NULL);
    parser.next += parser.as_lldb_server;
    if (!parser.answered && parse_words(&parser) && parse_address(&parser) && (has_target || parse_target(&parser)))
        return INVOCATION_SERVE;
    return parser.answered ? INVOCATION_ANSWERED : INVOCATION_REFUSED;
}
