#include "unwind/elf/decompress.h"

#if defined HAVE_LIBDEFLATE
#include <libdeflate.h>
#elif defined HAVE_ZLIB
#include <zlib.h>
#endif
#ifdef HAVE_ZSTD
#include <zstd.h>
#endif
#ifdef HAVE_LZMA
#include <lzma.h>
#endif

enum status decompress_zlib(struct span input, void *output, size_t size, size_t *wanted)
{
#if defined HAVE_LIBDEFLATE
    /* When room runs out, all is written but the piece that did not fit, and the largest piece is a stored block. */
    enum {
        LARGEST_PIECE = 65535,
    };
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        return STATUS_NO_MEMORY;
    size_t room = MIN(size, *wanted + LARGEST_PIECE);
    enum libdeflate_result result =
        libdeflate_zlib_decompress(decompressor, input.data, input.size, output, room, NULL);
    libdeflate_free_decompressor(decompressor);
    *wanted = room == size ? size : *wanted;
    return result == (room == size ? LIBDEFLATE_SUCCESS : LIBDEFLATE_INSUFFICIENT_SPACE) ? STATUS_OK : STATUS_CORRUPT;
#elif defined HAVE_ZLIB
    uLongf produced = *wanted;
    int result = uncompress(output, &produced, input.data, input.size);
    return result == (*wanted == size ? Z_OK : Z_BUF_ERROR) && produced == *wanted ? STATUS_OK : STATUS_CORRUPT;
#else
    (void)input, (void)output, (void)size;
    *wanted = 0;
    return STATUS_UNSUPPORTED;
#endif
}

enum status decompress_zstd(struct span input, void *output, size_t size)
{
#ifdef HAVE_ZSTD
    return ZSTD_decompress(output, size, input.data, input.size) == size ? STATUS_OK : STATUS_CORRUPT;
#else
    (void)input, (void)output, (void)size;
    return STATUS_UNSUPPORTED;
#endif
}

enum status decompress_xz(struct span input, size_t limit, struct buffer *output)
{
#ifdef HAVE_LZMA
    enum {
        STEP = 64 << 10,
        DICTIONARY_LIMIT = 128 << 20, /* twice what `xz -9` needs */
    };
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, DICTIONARY_LIMIT, 0);
    stream.next_in = input.data;
    stream.avail_in = input.size;
    while (result == LZMA_OK && output->size <= limit) {
        stream.next_out = (uint8_t *)buffer_extend(output, STEP);
        stream.avail_out = STEP;
        result = stream.next_out ? lzma_code(&stream, LZMA_FINISH) : LZMA_MEM_ERROR;
        if (!output->failed)
            buffer_truncate(output, output->size - stream.avail_out);
    }
    lzma_end(&stream);
    if (result == LZMA_OK || result == LZMA_MEMLIMIT_ERROR)
        return STATUS_OVER_BUDGET;
    return result == LZMA_STREAM_END ? STATUS_OK : result == LZMA_MEM_ERROR ? STATUS_NO_MEMORY : STATUS_CORRUPT;
#else
    (void)input, (void)limit, (void)output;
    return STATUS_UNSUPPORTED;
#endif
}
