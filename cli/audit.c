#include "cli/audit.h"

#include "base/text.h"
#include "cli/diagnostic.h"
#include "cli/linked_file.h"
#include "cli/progress.h"
#include "unwind/sweep/audit.h"
#include "unwind/walk/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unspool.h>

static const char *const finding_names[FINDING_COUNT] = {"agree", "declined", "disagree", "cfi_wrong", "set_aside"};

/* Consecutive instructions of one function with the same finding. */
struct stretch {
    struct range function;
    uint64_t first;
    uint64_t count;
    enum finding finding;
    char rows[2][400];
};

struct report {
    struct unspool_space *space;
    struct audit_options options;
    bool passes[2]; /* indexed by whether starts are known */
    bool json;
    bool lists_declined;
    uint64_t counts[FINDING_COUNT];
    struct stretch stretch;
    size_t listed;
};

static void print_stretch(struct report *report)
{
    const struct stretch *stretch = &report->stretch;
    struct unspool_symbol symbol = {.name = "", .start = stretch->function.start};
    AUTO_BUFFER struct buffer name = {0};
    if (unspool_space_symbol(report->space, stretch->first, &symbol) == UNSPOOL_OK)
        (report->json ? text_escape_json : text_escape_terminal)(&name, symbol.name);
    else
        buffer_printf(&name, "0x%" PRIx64, stretch->function.start);
    if (report->json)
        printf("%s\n   {\"finding\": \"%s\", \"address\": \"0x%" PRIx64
               "\", \"function\": \"%s\", \"instructions\": %" PRIu64 ", \"cfi\": \"%s\", \"emulated\": \"%s\"}",
               report->listed ? "," : "", finding_names[stretch->finding], stretch->first, buffer_string(&name),
               stretch->count, stretch->rows[0], stretch->rows[1]);
    else
        printf("  %-9s 0x%" PRIx64 " %s+0x%" PRIx64 ", %" PRIu64
               " instruction%s\n      cfi       %s\n      emulated  %s\n",
               finding_names[stretch->finding], stretch->first, buffer_string(&name), stretch->first - symbol.start,
               stretch->count, stretch->count == 1 ? "" : "s", stretch->rows[0], stretch->rows[1]);
    report->listed++;
}

static void end_stretch(struct report *report)
{
    if (report->stretch.count) {
        progress_suspend();
        print_stretch(report);
        progress_resume();
    }
    report->stretch.count = 0;
}

static void take_instruction(void *context, const struct audited_instruction *instruction)
{
    struct report *report = context;
    struct stretch *stretch = &report->stretch;
    report->counts[instruction->finding]++;
    if (instruction->finding == FINDING_SET_ASIDE)
        return;
    if (instruction->finding != stretch->finding || instruction->function.start != stretch->function.start)
        end_stretch(report);
    if (instruction->finding == FINDING_AGREE ||
        (instruction->finding == FINDING_DECLINED && !report->lists_declined) || stretch->count++)
        return;
    *stretch = (struct stretch){instruction->function, instruction->address, 1, instruction->finding, {"", "none"}};
    const struct row *rows[] = {instruction->table, instruction->emulated};
    for (size_t i = 0; i < COUNT_OF(rows) && rows[i]; i++)
        explain_row(&(struct text_sink){stretch->rows[i], sizeof stretch->rows[i], 0},
                    unspool_space_arch(report->space), rows[i]);
}

static void print_counts(const struct report *report)
{
    const uint64_t *counts = report->counts;
    uint64_t judged = counts[FINDING_AGREE] + counts[FINDING_DECLINED] + counts[FINDING_DISAGREE];
    if (report->json) {
        printf("]");
        for (enum finding finding = 0; finding < FINDING_COUNT; finding++)
            printf(", \"%s\": %" PRIu64, finding_names[finding], counts[finding]);
        printf("}");
        return;
    }
    for (enum finding finding = 0; finding <= FINDING_DISAGREE; finding++)
        printf("  %-9s %9" PRIu64 "  %7.3f%%\n", finding_names[finding], counts[finding],
               100.0 * (double)counts[finding] / (double)MAX(judged, 1U));
    printf("  set aside: %" PRIu64 " where two methods agree that the CFI is wrong, %" PRIu64
           " of padding, data and signal frames\n",
           counts[FINDING_TABLE_WRONG], counts[FINDING_SET_ASIDE]);
}

static enum status run_pass(struct report *report, struct unspool_module *module, bool starts_known)
{
    if (report->json)
        printf(",\n \"starts_%s\": {\"findings\": [", starts_known ? "known" : "unknown");
    else
        printf("With the functions' starts %s:\n", starts_known ? "known" : "unknown");
    memset(report->counts, 0, sizeof report->counts);
    report->listed = 0;
    report->options.starts_known = starts_known;
    progress_show("comparing with the functions' starts %s", starts_known ? "known" : "unknown");
    TRY(audit_module(report->space, module, &report->options));
    end_stretch(report);
    progress_end();
    print_counts(report);
    return STATUS_OK;
}

static bool audit_file(struct report *report, const char *path, struct unspool_module *module)
{
    struct range range = report->options.range;
    if (!audit_has_tables(report->space, module, range))
        return range.end - range.start == 1 ? complain("%s has no CFI at 0x%" PRIx64, path, range.start)
                                            : complain("%s has no CFI to compare with", path);
    if (report->json)
        printf("{\"schema\": 1, \"arch\": \"%s\"", unspool_arch_name(unspool_space_arch(report->space)));
    for (int starts_known = 1; starts_known >= 0; starts_known--) {
        enum status passed = report->passes[starts_known] ? run_pass(report, module, starts_known) : STATUS_OK;
        if (passed != STATUS_OK)
            return complain("cannot audit %s: %s", path, status_text(passed));
    }
    if (report->json)
        printf("}\n");
    return fflush(stdout) == 0 || complain("cannot write the report: %s", strerror(errno));
}

int audit_main(const struct options *options)
{
    struct report report = {
        .passes = {options->audit.starts != STARTS_KNOWN, options->audit.starts != STARTS_UNKNOWN},
        .json = options->json,
        .lists_declined = options->audit.lists_declined,
    };
    struct optional_number address = options->audit.address;
    report.options = (struct audit_options){
        .range = {address.value, address.is_given ? address.value + 1 : UINT64_MAX},
        .one_in = MAX(options->audit.one_in, 1),
        .seed = options->audit.seed.value,
        .report = take_instruction,
        .context = &report,
    };
    AUTO_LINKED_FILE struct linked_file file;
    if (!linked_file_open(&file, options->input))
        return EXIT_UNREADABLE;
    report.space = file.space;
    return audit_file(&report, options->input, file.module) ? 0 : EXIT_UNREADABLE;
}
