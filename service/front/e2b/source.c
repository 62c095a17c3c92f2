#include "service/front/e2b/source.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "service/wire/link.h"

#define GZIP_WINDOW (MAX_WBITS + 16)

ssize_t source_read(struct source *source, void *buffer, size_t size, struct error *err)
{
    if (source->rest_size == 0) {
        ssize_t count = source->next(source, &source->rest, err);

        if (count <= 0)
            return count;
        source->rest_size = (size_t)count;
    }
    size = MIN(size, source->rest_size);
    memcpy(buffer, source->rest, size);
    source->rest += size;
    source->rest_size -= size;
    return (ssize_t)size;
}

struct gunzip {
    struct source source, *compressed;
    z_stream stream;
    bool is_whole;   /* the input so far ends with a whole member */
    bool is_drained; /* the input so far has no more output */
    char output[LINK_DATA_MAX];
};

/* Returns 0 at the end of the input. */
static ssize_t feed(struct gunzip *gunzip, struct error *err)
{
    const char *data = NULL;
    ssize_t size = gunzip->compressed->next(gunzip->compressed, &data, err);

    if (size == 0 && !gunzip->is_whole)
        return error_set(err, FAULT_INVALID, "the body's gzip stream is cut short");
    gunzip->stream.next_in = (const Bytef *)data;
    gunzip->stream.avail_in = (uInt)MAX(size, 0);
    return size;
}

static ssize_t inflate_piece(struct source *source, const char **data, struct error *err)
{
    struct gunzip *gunzip = CONTAINER_OF(source, struct gunzip, source);
    z_stream *stream = &gunzip->stream;

    stream->next_out = (Bytef *)(*data = gunzip->output);
    stream->avail_out = sizeof gunzip->output;
    while (stream->avail_out == sizeof gunzip->output) {
        ssize_t fed = stream->avail_in == 0 && gunzip->is_drained ? feed(gunzip, err) : 1;

        if (fed <= 0)
            return fed;
        if (gunzip->is_whole)
            inflateReset(stream);

        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return error_set(err, FAULT_INVALID, "the body is not valid gzip");
        gunzip->is_whole = result == Z_STREAM_END;
        gunzip->is_drained = gunzip->is_whole || stream->avail_out > 0;
    }
    return (ssize_t)(sizeof gunzip->output - stream->avail_out);
}

struct gunzip *gunzip_open(struct source *compressed)
{
    struct gunzip *gunzip = calloc(1, sizeof *gunzip);

    if (!gunzip || inflateInit2(&gunzip->stream, GZIP_WINDOW) != Z_OK) {
        free(gunzip);
        return NULL;
    }
    gunzip->source.next = inflate_piece;
    gunzip->compressed = compressed;
    gunzip->is_drained = true;
    return gunzip;
}

struct source *gunzip_source(struct gunzip *gunzip)
{
    return &gunzip->source;
}

void gunzip_close(struct gunzip **gunzip)
{
    if (*gunzip)
        inflateEnd(&(*gunzip)->stream);
    free(*gunzip);
}
