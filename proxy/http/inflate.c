#include "proxy/http/inflate.h"

#include <stdlib.h>

#define GZIP_OR_ZLIB (MAX_WBITS + 32)
#define BARE (-MAX_WBITS)

bool inflater_knows(struct slice coding)
{
    return slice_is_nocase(coding, "gzip") || slice_is_nocase(coding, "x-gzip") ||
           slice_is_nocase(coding, "deflate");
}

void inflater_feed(struct inflater *inflater, struct slice data)
{
    buffer_add(&inflater->input, data);
}

/* Some servers' "deflate" lacks zlib's header. */
static void start(struct inflater *inflater, struct slice first)
{
    unsigned header = (unsigned)((uint8_t)first.data[0] << 8 | (uint8_t)first.data[1]);
    bool wrapped = header == 0x1f8b || ((header >> 8 & 15) == Z_DEFLATED && header % 31 == 0);
    if (inflateInit2(&inflater->zlib, wrapped ? GZIP_OR_ZLIB : BARE) != Z_OK)
        abort(); /* only for want of memory */
    inflater->started = true;
}

bool inflater_read(struct inflater *inflater, struct buffer *out)
{
    z_stream *zlib = &inflater->zlib;
    if (!inflater->started && buffer_length(&inflater->input) >= 2)
        start(inflater, buffer_slice(&inflater->input));
    size_t length = buffer_length(out);
    while (inflater->started && buffer_length(out) == length &&
           (buffer_length(&inflater->input) || inflater->may_have_more)) {
        struct slice input = buffer_slice(&inflater->input);
        zlib->next_in = (Bytef *)input.data;
        zlib->avail_in = (uInt)input.length;
        zlib->next_out = (Bytef *)buffer_reserve(out, INFLATED_PIECE_MAX);
        zlib->avail_out = INFLATED_PIECE_MAX;
        int result = inflate(zlib, Z_SYNC_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return false;
        buffer_consume(&inflater->input, input.length - zlib->avail_in);
        buffer_commit(out, INFLATED_PIECE_MAX - zlib->avail_out);
        inflater->in_member = result != Z_STREAM_END;
        inflater->may_have_more = inflater->in_member && !zlib->avail_out;
        if (!inflater->in_member)
            inflateReset(zlib); /* gzip may have several */
    }
    if (!buffer_length(&inflater->input))
        buffer_free(&inflater->input);
    return true;
}

bool inflater_is_whole(const struct inflater *inflater)
{
    return !inflater->in_member && !buffer_length(&inflater->input);
}

void inflater_free(struct inflater *inflater)
{
    if (inflater->started)
        inflateEnd(&inflater->zlib);
    buffer_free(&inflater->input);
}
