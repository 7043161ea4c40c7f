/* What the two families of tracepoint packets share. */
#pragma once

#include "stub/packets/packet.h"
#include "target/debug/tracing/experiment.h"

enum {
    NEEDS_TRACING = NEEDS_GDB | NEEDS_START,
};

/* Defines a packet's handler by a function that gets the experiment and a scan of the arguments. */
#define TRACE_HANDLER(name)                                                                                 \
    static void name##_with(struct request *request, struct experiment *experiment, struct rsp_scan scan);  \
    static void name(struct request *request)                                                               \
    {                                                                                                       \
        struct experiment *experiment = experiment_open(request->target);                                   \
        request->reply->failed |= !experiment;                                                              \
        if (experiment)                                                                                     \
            name##_with(request, experiment, request_scan(request));                                        \
    }                                                                                                       \
    static void name##_with(struct request *request, __attribute__((unused)) struct experiment *experiment, \
                            __attribute__((unused)) struct rsp_scan scan)
