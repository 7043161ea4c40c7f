#include "cli/profile/chip_sampler.h"

#include "base/clock.h"
#include "cli/diagnostic.h"
#include "cli/report.h"
#include "target/open.h"
#include "target/ops.h"
#include "unwind/modules/files.h"
#include "unwind/modules/module.h"

#include <stdlib.h>

struct chip_sampler {
    struct sampler base;
    struct target_request request;
    struct target *target;
    struct collector *collector;
    int64_t due_ms;
    unsigned seed;
};

static uint32_t site_of(void *context, uint64_t address)
{
    const struct chip_sampler *sampler = context;
    struct tally *tally = sampler->collector->processes.tally;
    struct unspool_module *module = unspool_space_module_at(target_space(sampler->target), address);
    if (!module || !module_image(module))
        return tally_named_site(tally, "[unknown]");
    struct unspool_module_info info;
    unspool_module_describe(module, &info);
    uint32_t number = tally_module(tally, &info, unspool_space_arch(target_space(sampler->target)));
    if (number && tally->modules.items[number - 1].fd < 0)
        tally->modules.items[number - 1].fd = open_regular_file(info.path);
    return number ? tally_module_site(tally, number, address - info.load_bias) : 0;
}

/* The pause varies, so that the samples do not keep step with the firmware's own tick. */
static bool let_run(struct chip_sampler *sampler)
{
    double pause_ms = 1000.0 / sampler->base.options.rate * (0.5 + (double)rand_r(&sampler->seed) / RAND_MAX);
    bool ok = sampler->target->ops->follow->resume(sampler->target);
    sampler->due_ms = clock_ms() + (int64_t)(pause_ms + 0.5);
    return ok;
}

static bool take_sample(struct chip_sampler *sampler)
{
    struct target *target = sampler->target;
    if (!target->ops->follow->interrupt(target) || target->state != TARGET_STOPPED)
        return false;
    for (const struct thread *thread = target->processes->threads; thread; thread = thread->next)
        if (thread->snapshot->registers.known && request_selects_thread(&sampler->request, thread->tid))
            collector_take_chip(sampler->collector, target_space(target), thread->snapshot, site_of, sampler);
    return let_run(sampler);
}

static void serve(struct sampler *base, int timeout_ms)
{
    struct chip_sampler *sampler = (struct chip_sampler *)base;
    struct target *target = sampler->target;
    int64_t left = sampler->due_ms - clock_ms();
    bool ok = target->ops->follow->wait(target, (int)MAX(MIN(left, timeout_ms), 0));
    if (ok && target->state == TARGET_RUNNING && (clock_ms() < sampler->due_ms || take_sample(sampler)))
        return;
    target_warn(sampler->collector->processes.target, "sampling ended early: %s",
                target->failure.size ? target->failure.data : "the chip has stopped by itself");
    base->exit_status = 0;
}

/* A chip that was found halted is left so. */
static bool stop(struct sampler *base)
{
    struct chip_sampler *sampler = (struct chip_sampler *)base;
    struct target *target = sampler->target;
    if (target->state == TARGET_RUNNING)
        target->ops->follow->interrupt(target);
    target_release(target);
    for (size_t i = 0; i < target->warnings.count; i++)
        target_warn(sampler->collector->processes.target, "%s", target->warnings.items[i]);
    return true;
}

static int destroy(struct sampler *base)
{
    target_destroy(((struct chip_sampler *)base)->target);
    free(base);
    return -1;
}

static bool open_chip(struct chip_sampler *sampler)
{
    struct target *target = sampler->target;
    if (!target_open(target))
        return false;
    if (!(space_flags(target_space(target)) & UNSPOOL_SPACE_BARE_METAL))
        return target_fail(target, "%s serves a process, not a chip: run unspool profile on that machine",
                           sampler->request.remote);
    return target->ops->follow->resume(target);
}

struct sampler *chip_sampler_open(const struct target_request *request, unsigned rate, struct collector *collector)
{
    static const struct sampler_operations operations = {.serve = serve, .stop = stop, .destroy = destroy};
    struct chip_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler) {
        complain("out of memory");
        return NULL;
    }
    *sampler = (struct chip_sampler){.base = {.operations = &operations, .options.rate = rate, .exit_status = -1},
                                     .request = *request,
                                     .collector = collector};
    sampler->request.task_detail = TASKS_RUNNING;
    sampler->target = target_create_empty(&sampler->request);
    if (sampler->target ? report_failure(sampler->target, open_chip(sampler)) : complain("out of memory"))
        return &sampler->base;
    destroy(&sampler->base);
    return NULL;
}
