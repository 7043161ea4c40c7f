#include "unwind/walk/explain.h"

#include "unwind/walk/bridging.h"
#include "unwind/walk/roots.h"
#include "unwind/walk/windows.h"

#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(2) static void put(struct text_sink *sink, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t room = sink->length < sink->size ? sink->size - sink->length : 0;
    int length = vsnprintf(room ? sink->text + sink->length : NULL, room, format, arguments);
    va_end(arguments);
    sink->length += (size_t)MAX(length, 0);
}

static const char *base_name(const struct unspool_arch *arch, unsigned base)
{
    const char *name = base == BASE_CFA ? "cfa" : unspool_register_name(arch, base);
    return name ? name : "0";
}

static void put_rule(struct text_sink *sink, const struct unspool_arch *arch, const char *name, struct rule rule)
{
    put(sink, "%s=", name);
    if (rule.kind == RULE_UNDEFINED) {
        put(sink, "undefined");
        return;
    }
    bool saved = rule.kind == RULE_SAVED || rule.kind == RULE_SAVED_EXPRESSION;
    bool computed = rule.kind == RULE_VALUE_EXPRESSION || rule.kind == RULE_SAVED_EXPRESSION;
    put(sink, "%s%s", saved ? "[" : "", computed ? "expression" : base_name(arch, rule.base));
    if (!computed && rule.offset)
        put(sink, "%+d", (int)rule.offset);
    put(sink, "%s", saved ? "]" : "");
    if (rule.kind == RULE_SAVED && rule.addend)
        put(sink, "%+d", rule.addend);
}

void explain_row(struct text_sink *sink, const struct unspool_arch *arch, const struct row *row)
{
    put_rule(sink, arch, "cfa", row->cfa);
    put_rule(sink, arch, " ra", row->return_address);
    FOR_EACH_BIT (reg, row->described) {
        put(sink, " ");
        put_rule(sink, arch, base_name(arch, (unsigned)reg), row->rules[reg]);
    }
}

static void explain_passing_over(struct text_sink *sink, struct unspool_walker *walker, const struct outcome *outcome,
                                 enum rung rung)
{
    const struct rung_info *info = ladder_rung(rung);
    struct site *site = walker->current->site;
    if (outcome->objections[rung] && info->barrier) {
        put(sink, "passed over the rest: %s\n", info->barrier);
    } else if (outcome->objections[rung]) {
        put(sink, "passed over %s: %s (", info->name, outcome->objections[rung]);
        explain_row(sink, walker->arch, ladder_row(walker, site, rung));
        put(sink, ")\n");
    } else if (site->status[rung] != STATUS_ABSENT && site->status[rung] != STATUS_OK) {
        put(sink, "passed over %s: %s\n", info->name, status_text(site->status[rung]));
    } else if (info->if_absent) {
        put(sink, "passed over %s: %s\n", info->name,
            info->family & walker->rungs ? info->if_absent : "not among the methods asked for");
    }
}

/* The frame pointer's layouts share one description. */
static bool is_winner(struct unspool_walker *walker, const struct verdict *verdict, enum rung rung)
{
    return ladder_rung(rung) == verdict->rung &&
           (verdict->rung->propose || ladder_row(walker, walker->current->site, rung) == verdict->row);
}

size_t unspool_walk_explain(struct unspool_walker *walker, char *text, size_t size)
{
    struct text_sink sink = {text, size, 0};
    put(&sink, "%s", "");
    if (!walker->current->site)
        return 0;
    if (bridging_text(walker)) {
        put(&sink, "%s\n", bridging_text(walker));
        return sink.length;
    }
    struct frame caller;
    struct outcome outcome;
    walk_judge_current(walker, &caller, &outcome);
    if (walker->end == UNSPOOL_END_NONE)
        walker->next->site = ladder_site(walker, walker->next->location);
    const struct verdict *verdict = &outcome.verdict;
    if (arch_windows(walker->arch)) {
        put(&sink, "register windows: %s\n", verdict->reason ? verdict->reason : "a0 is zero, which ends the chain");
        return sink.length;
    }
    for (enum rung rung = 0; rung < RUNG_COUNT && !is_winner(walker, verdict, rung); rung++)
        explain_passing_over(&sink, walker, &outcome, rung);
    if (verdict->row) {
        put(&sink, "%s: ", verdict->rung->name);
        explain_row(&sink, walker->arch, verdict->row);
        put(&sink, "\n");
    }
    if (verdict->root)
        put(&sink, "outermost: %s\n", root_text(verdict->root));
    return sink.length;
}
