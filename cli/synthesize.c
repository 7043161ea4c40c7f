#include "cli/synthesize.h"

#include "base/cleanup.h"
#include "cli/diagnostic.h"
#include "cli/linked_file.h"
#include "cli/progress.h"
#include "unwind/synthesis/formats.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static enum status write_all(int fd, const char *bytes, size_t size)
{
    for (ssize_t written; size; bytes += written, size -= (size_t)written)
        if ((written = write(fd, bytes, size)) < 0)
            return STATUS_SYSTEM;
    return STATUS_OK;
}

static enum status write_format(const struct options *options, const struct synthesis *synthesis, int fd)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (options->table_format == TABLES_ELF)
        return write_augmented_copy(synthesis, fd);
    TRY(options->table_format == TABLES_BREAKPAD ? write_breakpad(synthesis, basename(options->input), &bytes)
                                                 : write_debug_file(synthesis, &bytes));
    return write_all(fd, bytes.data, bytes.size);
}

/* A copy can be run if the original can. It does not inherit the right to run as another user. */
static mode_t mode_for(const struct options *options)
{
    struct stat input;
    mode_t mask = umask(0);
    umask(mask);
    bool is_known = stat(options->input, &input) == 0;
    return (is_known ? input.st_mode | 0200 : 0666) & (options->table_format == TABLES_ELF ? 0777 : 0666) & ~mask;
}

/* What was there stays until the whole of the new file has been written. */
static enum status replace_file(const struct options *options, const struct synthesis *synthesis)
{
    AUTO_FREE char *real = realpath(options->output, NULL);
    const char *path = real ? real : options->output;
    AUTO_BUFFER struct buffer temporary = {0};
    buffer_printf(&temporary, "%s.XXXXXX", path);
    if (temporary.failed)
        return STATUS_NO_MEMORY;
    int fd = mkostemp(temporary.data, O_CLOEXEC);
    if (fd < 0)
        return STATUS_SYSTEM;
    enum status status = fchmod(fd, mode_for(options)) == 0 ? write_format(options, synthesis, fd) : STATUS_SYSTEM;
    if ((close(fd) != 0 || (status == STATUS_OK && rename(temporary.data, path) != 0)) && status == STATUS_OK)
        status = STATUS_SYSTEM;
    int error = errno;
    if (status != STATUS_OK)
        unlink(temporary.data);
    errno = error;
    return status;
}

/* The writers seek, which a pipe cannot. */
static enum status write_stream(const struct options *options, const struct synthesis *synthesis, int out)
{
    char bytes[16 << 10];
    AUTO_CLOSE int spool = out < 0 ? -1 : memfd_create("synthesis", MFD_CLOEXEC);
    if (spool < 0)
        return STATUS_SYSTEM;
    TRY(write_format(options, synthesis, spool));
    ssize_t size;
    for (off_t offset = 0; (size = pread(spool, bytes, sizeof bytes, offset)) > 0; offset += size)
        TRY(write_all(out, bytes, (size_t)size));
    return size < 0 ? STATUS_SYSTEM : STATUS_OK;
}

static enum status write_output(const struct options *options, const struct synthesis *synthesis, FILE **report)
{
    struct stat output, standard;
    bool exists = stat(options->output, &output) == 0;
    if (strcmp(options->output, "-") == 0 || (exists && fstat(STDOUT_FILENO, &standard) == 0 &&
                                              standard.st_dev == output.st_dev && standard.st_ino == output.st_ino)) {
        *report = stderr;
        return write_stream(options, synthesis, STDOUT_FILENO);
    }
    if (!exists || S_ISREG(output.st_mode))
        return replace_file(options, synthesis);
    AUTO_CLOSE int fd = open(options->output, O_WRONLY | O_CLOEXEC);
    return write_stream(options, synthesis, fd);
}

/* Never rounded up, so that 100% means all. */
static double percent(uint64_t part, uint64_t whole)
{
    uint64_t tenths = part * 1000 / MAX(whole, 1U);
    return (double)tenths / 10;
}

static const char *failure_text(enum status status)
{
    switch (status) {
    case STATUS_SYSTEM:
        return strerror(errno);
    case STATUS_UNSUPPORTED:
        return "the file's own .eh_frame cannot be moved; use --format debug";
    case STATUS_OVER_BUDGET:
        return "the file spans too many addresses or has too many sections";
    default:
        return status_text(status);
    }
}

static bool synthesize(const struct options *options)
{
    AUTO_LINKED_FILE struct linked_file file;
    AUTO_SYNTHESIS struct synthesis synthesis = {0};
    FILE *report = stdout;
    if (!linked_file_open(&file, options->input))
        return false;
    progress_show("finding the functions and their rows");
    enum status status = synthesis_make(file.space, file.module, &(struct synthesis_scope){0}, &synthesis);
    status = status == STATUS_OK ? synthesis_discover(&synthesis) : status;
    progress_end();
    if (status != STATUS_OK)
        return complain("cannot sweep %s: %s", options->input, failure_text(status));
    if (synthesis.code.count == 0)
        return complain("%s holds no code; give the program itself, not its debug file", options->input);
    status = write_output(options, &synthesis, &report);
    if (status != STATUS_OK)
        return complain("cannot write %s: %s", options->output, failure_text(status));
    struct coverage coverage = synthesis_coverage(&synthesis);
    fprintf(report,
            "Tables now cover %.1f%% of %" PRIu64 " bytes of code, up from %.1f%%. %zu functions gained rows, and %zu "
            "gained names.\n",
            percent(coverage.tabled + coverage.synthesized, coverage.code), coverage.code,
            percent(coverage.tabled, coverage.code), coverage.functions, synthesis.discoveries.count);
    return true;
}

int synthesize_main(const struct options *options)
{
    if (!options->output) {
        complain("synthesize needs -o FILE; see unspool synthesize --help");
        return EXIT_USAGE;
    }
    return synthesize(options) ? 0 : EXIT_UNREADABLE;
}
