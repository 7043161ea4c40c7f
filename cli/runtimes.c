#include "cli/runtimes.h"

#include "base/path.h"

#include <fnmatch.h>

static const struct {
    const char *module; /* a pattern for a file's name */
    const char *advice;
} runtimes[] = {
    {"libjvm.so", "run 'jcmd PID Compiler.perfmap' before the backtrace"},
    {"libnode.so*", "run node with --perf-basic-prof"},
    {"node", "run node with --perf-basic-prof"},
    {"nodejs", "run node with --perf-basic-prof"},
    {"deno", "run deno with --v8-flags=--perf-basic-prof"},
    {"libcoreclr.so", "run .NET with DOTNET_PerfMapEnabled=1"},
    {"mono-sgen", "run mono with --jitmap"},
    {"beam.smp", "run erl with +JPperf true"},
    {"libruby*", "run ruby with --yjit-perf"},
    {"libjulia*", "run julia with ENABLE_GDBLISTENER=1"},
    {"wasmtime", "run wasmtime with --profile=perfmap"},
    {"*luajit*", "build LuaJIT with LUAJIT_USE_GDBJIT"},
};

/* A wild pc is in no module either, but the walk leaves it as a bad call. */
static bool has_unnamed_code(const struct trace *trace, const struct trace_stack *stack)
{
    const struct trace_frame *frames = trace_frames(trace, stack);
    for (size_t i = 0; i < stack->frame_count; i++) {
        const struct trace_site *site = frames[i].site;
        bool is_wild = i + 1 < stack->frame_count && frames[i + 1].method == UNSPOOL_METHOD_BAD_CALL;
        if (!site->module && !site->place->levels[0].function && !site->is_trampoline && !is_wild)
            return true;
    }
    return false;
}

static const char *advice_for(const struct trace *trace)
{
    for (size_t i = 0; i < trace->modules.count; i++)
        for (size_t k = 0; k < COUNT_OF(runtimes); k++)
            if (fnmatch(runtimes[k].module, path_base_name(trace->modules.items[i]->path), 0) == 0)
                return runtimes[k].advice;
    return NULL;
}

void runtimes_advise(const struct trace *trace)
{
    size_t i = 0;
    while (i < trace->stacks.count && !has_unnamed_code(trace, &trace->stacks.items[i]))
        i++;
    const char *advice = i < trace->stacks.count ? advice_for(trace) : NULL;
    if (advice)
        target_warn(trace->target, "some frames are in generated code with no names; to get them, %s", advice);
}
