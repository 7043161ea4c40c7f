/* Where the stubs of debug probes differ from the protocol's description, and from each other. */
#include "target/remote/remote.h"

#include "base/cleanup.h"
#include "rsp/signals.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    SYMBOL_LIMIT = 256,
    PRINTED_LIMIT = 4096, /* bytes of one semihosting write */
    ERROR_NOT_PERMITTED = 1,
};

static void keep_output(void *context, const char *text)
{
    if (((struct buffer *)context)->size < PRINTED_LIMIT)
        buffer_add_string(context, text);
}

/* A monitor command of our own, whose output is not the user's. */
static void ask_monitor(struct remote *remote, const char *command, struct buffer *output)
{
    struct rsp_client *client = &remote->client;
    void (*console)(void *, const char *) = TAKE(client->console, keep_output);
    client->context = output;
    if (rsp_monitor(client, command) != STATUS_OK)
        buffer_truncate(output, 0);
    client->console = console;
    client->context = remote;
}

/* Every probe's stub says whether it has a memory map, and no other does. None gives its name among its features. */
enum probe_kind remote_identify_probe(struct remote *remote)
{
    struct rsp_client *client = &remote->client;
    if (!strstr(buffer_string(&client->features), ";qXfer:memory-map:read") ||
        rsp_client_offers(client, "qXfer:auxv:read"))
        return PROBE_NONE;
    if (rsp_client_offers(client, "multiprocess"))
        return PROBE_RS;
    if (!rsp_client_offers(client, "qXfer:threads:read"))
        return PROBE_OTHER;
    if (rsp_client_offers(client, "QNonStop"))
        return PROBE_PYOCD;
    AUTO_BUFFER struct buffer version = {0};
    ask_monitor(remote, "version", &version);
    return strstr(buffer_string(&version), "Open On-Chip Debugger") ? PROBE_OPENOCD : PROBE_OTHER;
}

/* OpenOCD and probe-rs answer a detach with OK, and leave the chip halted. */
bool remote_leaves_by_continuing(const struct remote *remote)
{
    return remote->probe == PROBE_OPENOCD || remote->probe == PROBE_RS;
}

/* A probe halts the chip when a client connects. OpenOCD reports only such a halt as an interrupt, though it may be an
 * earlier client's; the others report a trap for any halt. A stub that runs on the chip is entered by a fault, too. */
bool remote_probe_may_have_halted(struct remote *remote)
{
    int signal = remote->stop.signal;
    bool is_plain_halt =
        signal == RSP_SIGNAL_INT || (remote->probe != PROBE_OPENOCD && (signal == RSP_SIGNAL_TRAP || signal == 0));
    if (remote->probe == PROBE_NONE || (!is_plain_halt && remote->probe != PROBE_PYOCD))
        return false;
    target_warn(remote->target, remote->probe == PROBE_OTHER
                                    ? "the probe does not say whether the chip was running; it is told to detach, "
                                      "which on most probes leaves it running"
                                    : "the probe does not say whether the chip was running; it is left running");
    return true;
}

/* OpenOCD and pyOCD present a kernel's tasks only once they have been told where its variables are. */
void remote_offer_symbols(struct remote *remote)
{
    struct rsp_scan reply;
    if (remote->probe == PROBE_NONE || !remote->exe)
        return;
    uint64_t bias = remote_program_bias(remote);
    enum status status = rsp_client_ask(&remote->client, &reply, "qSymbol::");
    for (unsigned count = 0; status == STATUS_OK && count < SYMBOL_LIMIT && rsp_scan_accept(&reply, "qSymbol:");
         count++) {
        AUTO_FREE char *name = rsp_scan_hex_string(&reply);
        AUTO_BUFFER struct buffer answer = {0};
        struct image_symbol symbol;
        if (!name)
            return;
        if (image_symbol_named(remote->exe, name, &symbol))
            rsp_put_number(&answer, symbol.value + bias);
        buffer_add_char(&answer, ':');
        rsp_put_hex_string(&answer, name);
        status = rsp_client_ask(&remote->client, &reply, "qSymbol:%s", buffer_string(&answer));
    }
}

/* OpenOCD sends zeros for a read that failed anywhere in it, unless its configuration says otherwise. Its own commands
 * tell the truth, and print an address only before what they could read. */
bool remote_confirms_read(struct remote *remote, uint64_t address, struct span bytes)
{
    if (remote->probe != PROBE_OPENOCD || bytes.size == 0 || bytes.data[0] ||
        memcmp(bytes.data, bytes.data + 1, bytes.size - 1) != 0)
        return true;
    char command[80], expected[32];
    uint64_t last = (address + bytes.size - 1) & ~UINT64_C(3);
    snprintf(command, sizeof command, "mdw 0x%" PRIx64 "; mdw 0x%" PRIx64, address & ~UINT64_C(3), last);
    snprintf(expected, sizeof expected, "%08" PRIx64 ": ", last);
    AUTO_BUFFER struct buffer output = {0};
    ask_monitor(remote, command, &output);
    return strstr(buffer_string(&output), expected);
}

/* Gives how many bytes were shown, or -1. */
static int64_t print_for_chip(struct remote *remote, struct rsp_scan request)
{
    char text[PRINTED_LIMIT + 1];
    if (!rsp_scan_accept(&request, "write,1,") && !rsp_scan_accept(&request, "write,2,"))
        return -1;
    uint64_t address = rsp_scan_hex(&request);
    rsp_scan_expect(&request, ",");
    uint64_t count = rsp_scan_hex(&request);
    size_t wanted = (size_t)MIN(count, (uint64_t)PRINTED_LIMIT), size = 0;
    for (size_t part = 1; !request.failed && size < wanted && part > 0; size += part)
        part = rsp_read_memory(&remote->client, address + size, text + size, wanted - size);
    text[size] = '\0';
    remote->client.console(remote->client.context, text);
    return size || !wanted ? (int64_t)size : -1;
}

/* A probe passes on the firmware's semihosting calls, and waits. What it prints is shown, and this machine's files and
 * commands are refused it. */
bool remote_serve_semihosting(struct remote *remote, struct rsp_scan request, bool interrupts)
{
    int64_t result =
        rsp_scan_is(&request, "isatty,1") || rsp_scan_is(&request, "isatty,2") ? 1 : print_for_chip(remote, request);
    char answer[32];
    snprintf(answer, sizeof answer, "F%s%" PRIx64 ",%x%s", result < 0 ? "-" : "", (uint64_t)(result < 0 ? 1 : result),
             result < 0 ? ERROR_NOT_PERMITTED : 0, interrupts ? ",C" : "");
    return rsp_client_resume(&remote->client, answer);
}
