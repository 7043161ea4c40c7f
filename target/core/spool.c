#include "target/core/spool.h"

#include "base/cleanup.h"
#include "unwind/elf/image.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#ifdef HAVE_ZLIB
#define ZLIB_CONST
#include <zlib.h>
#endif
#ifdef HAVE_LZMA
#include <lzma.h>
#endif
#ifdef HAVE_ZSTD
#include <zstd.h>
#include <zstd_errors.h>
#endif

enum {
    CHUNK_SIZE = 64 << 10,
    WINDOW_LOG_LIMIT = 28,
    OTHER_SIZE_LIMIT = 64 << 20,
    HEADERS_SIZE = 8 << 20, /* holds any table of program headers, or of sections, that has a 16-bit count */
};

#define SPOOL_SIZE_LIMIT (UINT64_C(1) << 42)

struct spool {
    struct target *target;
    int input;
    int output;
    uint64_t size;
    uint64_t size_limit; /* what the headers account for; 0 until they have been read */
    bool is_other;       /* than ELF: it may be a firmware's crash dump, or a log with one */
    bool has_failed;     /* and the target has the reason */
    const char *name;
    struct span unread;
    uint8_t in[CHUNK_SIZE];
    uint8_t out[CHUNK_SIZE];
};

/* False at the end of the input. */
static bool refill(struct spool *spool)
{
    if (spool->unread.size)
        return true;
    size_t size = 0;
    for (ssize_t count = 1; count && size < CHUNK_SIZE && !spool->has_failed; size += (size_t)MAX(count, 0))
        if ((count = read(spool->input, spool->in + size, CHUNK_SIZE - size)) < 0 && errno != EINTR)
            spool->has_failed = !target_fail(spool->target, "cannot read %s: %s", spool->name, strerror(errno));
    spool->unread = (struct span){spool->in, size};
    return size && !spool->has_failed;
}

static void consume(struct spool *spool, size_t size)
{
    spool->unread = (struct span){spool->unread.data + size, spool->unread.size - size};
}

static bool set_length(struct spool *spool)
{
    if (ftruncate(spool->output, (off_t)spool->size) != 0)
        spool->has_failed =
            !target_fail(spool->target, "cannot copy %s to a temporary file: %s", spool->name, strerror(errno));
    return !spool->has_failed;
}

/* A core says how large it is, so a stream that runs on need not be followed. The count of a longer table of program
 * headers comes only at the end. */
static uint64_t declared_size(int fd)
{
    struct image *image;
    if (image_open(fd, &image) != STATUS_OK)
        return 0;
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    uint64_t size = count < PN_XNUM ? 0 : SPOOL_SIZE_LIMIT;
    for (size_t i = 0; i < count && image_header(image)->type == ET_CORE; i++)
        if (segments[i].file_size)
            size = MAX(size, MIN(segments[i].offset, SPOOL_SIZE_LIMIT) + MIN(segments[i].file_size, SPOOL_SIZE_LIMIT));
    image_close(image);
    return size;
}

static bool is_within_limit(struct spool *spool)
{
    if (!spool->is_other && !spool->size_limit && spool->size >= HEADERS_SIZE && set_length(spool))
        spool->size_limit = declared_size(spool->output) + HEADERS_SIZE;
    if (spool->size_limit > SPOOL_SIZE_LIMIT + HEADERS_SIZE)
        spool->has_failed = !target_fail(spool->target, "%s is larger than the limit of 4 TiB", spool->name);
    return !spool->has_failed && (!spool->size_limit || spool->size <= spool->size_limit);
}

/* Zeros, which are most of many cores, become holes. False when no more is wanted. */
static bool emit(struct spool *spool, const uint8_t *bytes, size_t size)
{
    spool->is_other |= spool->size == 0 && memcmp(bytes, ELFMAG, MIN(size, SELFMAG)) != 0;
    if (spool->is_other && spool->size > OTHER_SIZE_LIMIT)
        spool->has_failed = !target_fail(spool->target, "%s is not a core: it is not an ELF file", spool->name);
    bool is_zero = size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
    for (size_t done = 0; !is_zero && done < size && !spool->has_failed;) {
        ssize_t count = pwrite(spool->output, bytes + done, size - done, (off_t)(spool->size + done));
        if (count < 0)
            spool->has_failed =
                !target_fail(spool->target, "cannot copy %s to a temporary file: %s", spool->name, strerror(errno));
        done += (size_t)MAX(count, 0);
    }
    spool->size += size;
    return !spool->has_failed && is_within_limit(spool);
}

#if defined HAVE_LZMA || defined HAVE_ZSTD
static void refuse_window(struct spool *spool)
{
    spool->has_failed = !target_fail(
        spool->target, "%s was compressed with a window of more than 256 MiB; decompress it first", spool->name);
}
#endif

/* Each of these gives true if the stream was whole. */

static bool copy_plain(struct spool *spool)
{
    while (refill(spool) && emit(spool, spool->unread.data, spool->unread.size))
        consume(spool, spool->unread.size);
    return true;
}

#ifdef HAVE_ZLIB
static bool copy_gzip(struct spool *spool)
{
    z_stream stream = {0};
    int result = inflateInit2(&stream, MAX_WBITS + 16);
    while (result == Z_OK) {
        refill(spool);
        stream.next_in = spool->unread.data;
        stream.avail_in = (unsigned)spool->unread.size;
        stream.next_out = spool->out;
        stream.avail_out = CHUNK_SIZE;
        result = inflate(&stream, Z_NO_FLUSH);
        consume(spool, spool->unread.size - stream.avail_in);
        if (!emit(spool, spool->out, CHUNK_SIZE - stream.avail_out))
            break;
        if (result == Z_STREAM_END && refill(spool))
            result = inflateReset(&stream);
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}
#else
#define copy_gzip NULL
#endif

#ifdef HAVE_LZMA
static bool copy_xz(struct spool *spool)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, UINT64_C(1) << WINDOW_LOG_LIMIT, LZMA_CONCATENATED);
    while (result == LZMA_OK) {
        lzma_action action = refill(spool) ? LZMA_RUN : LZMA_FINISH;
        stream.next_in = spool->unread.data;
        stream.avail_in = spool->unread.size;
        stream.next_out = spool->out;
        stream.avail_out = CHUNK_SIZE;
        result = lzma_code(&stream, action);
        consume(spool, spool->unread.size - stream.avail_in);
        if (!emit(spool, spool->out, CHUNK_SIZE - stream.avail_out))
            break;
    }
    if (result == LZMA_MEMLIMIT_ERROR)
        refuse_window(spool);
    lzma_end(&stream);
    return result == LZMA_STREAM_END;
}
#else
#define copy_xz NULL
#endif

#ifdef HAVE_ZSTD
static bool copy_zstd(struct spool *spool)
{
    ZSTD_DCtx *stream = ZSTD_createDCtx();
    size_t wanted = 1;
    if (stream)
        ZSTD_DCtx_setParameter(stream, ZSTD_d_windowLogMax, WINDOW_LOG_LIMIT);
    for (bool has_more = false; stream && (refill(spool) || has_more);) {
        ZSTD_inBuffer in = {spool->unread.data, spool->unread.size, 0};
        ZSTD_outBuffer out = {spool->out, CHUNK_SIZE, 0};
        wanted = ZSTD_decompressStream(stream, &out, &in);
        consume(spool, in.pos);
        if (ZSTD_isError(wanted) || !emit(spool, spool->out, out.pos))
            break;
        has_more = wanted && out.pos == CHUNK_SIZE;
    }
    if (ZSTD_getErrorCode(wanted) == ZSTD_error_frameParameter_windowTooLarge)
        refuse_window(spool);
    ZSTD_freeDCtx(stream);
    return wanted == 0;
}
#else
#define copy_zstd NULL
#endif

static const struct format {
    const char *name;
    const char *magic;
    bool (*copy)(struct spool *spool);
} formats[] = {
    {"gzip", "\x1f\x8b", copy_gzip},
    {"xz", "\xfd\x37zXZ", copy_xz},
    {"zstd", "\x28\xb5\x2f\xfd", copy_zstd},
    {"plain", "", copy_plain},
};

static const struct format *format_of(struct span start)
{
    const struct format *format = formats;
    while (start.size < strlen(format->magic) || memcmp(start.data, format->magic, strlen(format->magic)) != 0)
        format++;
    return format;
}

/* Not /tmp by default, because that is often memory. */
static int open_temporary(const struct spool *spool)
{
    const char *directory = getenv("TMPDIR");
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/unspool-XXXXXX", directory && *directory ? directory : "/var/tmp");
    int fd = path.failed ? -1 : mkostemp(path.data, O_CLOEXEC);
    if (fd >= 0)
        unlink(path.data);
    else
        target_fail(spool->target, "cannot create %s (TMPDIR chooses the directory): %s", buffer_string(&path),
                    strerror(errno));
    return fd;
}

static int copy_out(struct spool *spool, const struct format *format)
{
    if (!format->copy) {
        target_fail(spool->target, "%s is compressed with %s, which this build lacks", spool->name, format->name);
        return -1;
    }
    AUTO_CLOSE int output = spool->output = open_temporary(spool);
    if (output < 0)
        return -1;
    bool is_whole = format->copy(spool);
    if (spool->has_failed)
        return -1;
    if (spool->size == 0) {
        target_fail(spool->target, "%s has no %s data that can be read", spool->name, format->name);
        return -1;
    }
    if (!set_length(spool))
        return -1;
    if (spool->size_limit && spool->size > spool->size_limit)
        target_warn(spool->target, "%s runs on past the end of its last segment; the rest was not read", spool->name);
    else if (!is_whole)
        target_warn(spool->target, "the %s data of %s is truncated or damaged", format->name, spool->name);
    return TAKE(output, -1);
}

int spool_open(struct target *target, const char *path, const char *name)
{
    AUTO_CLOSE int input =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    AUTO_FREE struct spool *spool = input < 0 ? NULL : calloc(1, sizeof *spool);
    struct stat status;
    if (!spool || fstat(input, &status) != 0) {
        target_fail(target, "cannot read %s: %s", name, strerror(errno));
        return -1;
    }
    spool->target = target;
    spool->input = input;
    spool->name = name;
    if (isatty(input)) {
        target_fail(target, "%s is a terminal, not a core", name);
        return -1;
    }
    if (!refill(spool)) {
        if (!spool->has_failed)
            target_fail(target, "%s is not a core: it is empty", name);
        return -1;
    }
    const struct format *format = format_of(spool->unread);
    return format->copy == copy_plain && S_ISREG(status.st_mode) ? TAKE(input, -1) : copy_out(spool, format);
}
