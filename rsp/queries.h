/* What a client can learn from a stub. Statuses are those of `rsp_client_ask`, or STATUS_CORRUPT for a bad reply. */
#pragma once

#include "rsp/client.h"
#include "rsp/xml.h"

/* A zero stands for what the stub did not say. */
struct rsp_thread_id {
    uint64_t pid;
    uint64_t tid;
};

struct rsp_stop {
    bool has_exited;
    int signal;      /* in gdb's numbering; of an exit, 0 unless a signal caused it */
    int exit_status; /* of an exit without a signal */
    struct rsp_thread_id thread;
};

struct rsp_thread {
    struct rsp_thread_id id;
    char name[64];
};

struct rsp_library {
    char *path;
    uint64_t load_bias;
};

/* These start zeroed. Free `items` whatever the status, and each library's path. */
typedef ARRAY(struct rsp_thread) rsp_threads;
typedef ARRAY(struct rsp_library) rsp_libraries;
typedef ARRAY(struct range) rsp_ranges;

MUST_CHECK enum status rsp_parse_stop(const struct rsp_client *client, struct rsp_scan reply, struct rsp_stop *stop);

/* The threads of the stopped process. A stub that has no notion of threads gives just the one that stopped. */
MUST_CHECK enum status rsp_list_threads(struct rsp_client *client, const struct rsp_stop *stop, rsp_threads *threads);

/* qC. It leaves `thread` alone if the stub does not say. */
void rsp_current_thread(struct rsp_client *client, struct rsp_thread_id *thread);
MUST_CHECK enum status rsp_select_thread(struct rsp_client *client, struct rsp_thread_id thread);

/* The most bytes that one `rsp_read_memory` asks for. */
size_t rsp_read_limit(const struct rsp_client *client);

/* One request. Returns how many leading bytes came, which may be fewer than are readable. */
size_t rsp_read_memory(struct rsp_client *client, uint64_t address, void *bytes, size_t size);

/* Appends a whole qXfer object. STATUS_UNSUPPORTED if the stub does not offer it. */
MUST_CHECK enum status rsp_read_object(struct rsp_client *client, const char *object, const char *annex,
                                       struct buffer *out);

/* Reads such an object, and parses it as XML. */
MUST_CHECK enum status rsp_parse_object(struct rsp_client *client, const char *object, const char *annex,
                                        const struct rsp_xml_handlers *handlers, void *context);

MUST_CHECK enum status rsp_list_libraries(struct rsp_client *client, rsp_libraries *libraries);

/* The RAM in a probe's memory map. */
MUST_CHECK enum status rsp_list_ram(struct rsp_client *client, rsp_ranges *ram);

/* qOffsets. `is_address` says that `value` is where the first segment lies, rather than how far it moved. */
MUST_CHECK enum status rsp_text_offset(struct rsp_client *client, uint64_t *value, bool *is_address);

/* Runs a `monitor` command. What it prints goes to the client's console. */
MUST_CHECK enum status rsp_monitor(struct rsp_client *client, const char *command);

/* Copies a file of the target to the descriptor `copy`. STATUS_ABSENT if the target cannot open it. */
MUST_CHECK enum status rsp_fetch_file(struct rsp_client *client, const char *path, int copy);

/* Has later file names mean what they do to a process, which may be in a container. */
void rsp_use_files_of(struct rsp_client *client, uint64_t pid);
