/* A command's bytes in JSON: as text, and also as base64 where text would change them. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/service/front/replies.h"
#include "sandbox/service/utf8.h"

#define TYPE_EVENTS "text/event-stream"

struct stream {
    const char *name, *exact_name;
    char *data;
    size_t size;
    bool truncated;
};

struct streams {
    struct stream each[2];
};

#define STREAMS(name)  \
    AUTO(streams_free) \
    struct streams name = {{{"stdout", "stdout_base64"}, {"stderr", "stderr_base64"}}}

static void streams_free(struct streams *streams)
{
    free(streams->each[0].data);
    free(streams->each[1].data);
}

static int out_of_memory(struct error *err)
{
    return error_set(err, FAULT_HOST_FULL, "out of memory");
}

static int append(struct stream *stream, const struct link *link, struct error *err)
{
    size_t size = MIN(link->size, OUTPUT_SIZE_MAX - stream->size);
    char *grown = realloc(stream->data, stream->size + size + 1);

    if (!grown)
        return out_of_memory(err);
    stream->data = grown;
    memcpy(grown + stream->size, link->data, size);
    stream->size += size;
    stream->truncated |= size < link->size;
    return 0;
}

static int add_bytes(json_t *object, const char *key, const char *exact_key, const char *data,
                     size_t size, struct error *err)
{
    bool exact;

    if (json_object_set_new(object, key, utf8_from_bytes(data, size, &exact)) < 0)
        return out_of_memory(err);
    if (exact)
        return 0;

    AUTO_FREE char *text = malloc(BASE64_SIZE(size));
    if (text)
        text_base64(text, data, size);
    return json_object_set_new(object, exact_key, json_string_nocheck(text)) < 0
               ? out_of_memory(err)
               : 0;
}

static bool is_output(const struct link *link)
{
    return link->kind == LINK_DATA || link->kind == LINK_STDERR;
}

/* A client that goes takes its command with it. */
static void watch_client(struct exchange *exchange)
{
    exchange->request.watched = exchange->request.fd;
}

int reply_output(struct exchange *exchange, const char *detail, struct error *err)
{
    const struct link *link = &exchange->link;
    STREAMS(streams);

    (void)detail;
    watch_client(exchange);
    do {
        TRY(exchange_await(exchange, NEVER, err));
        if (is_output(link))
            TRY(append(&streams.each[link->kind == LINK_STDERR], link, err));
    } while (link->kind != LINK_END);

    AUTO_JSON *result = json_parse(link->data, link->size, err);
    for (const struct stream *one = streams.each; one < streams.each + ARRAY_LEN(streams.each);
         one++)
        TRY(add_bytes(result, one->name, one->exact_name, one->data, one->size, err));
    json_object_set_new(result, "truncated",
                        json_boolean(streams.each[0].truncated || streams.each[1].truncated));
    return exchange_respond_json(exchange, HTTP_STATUS_OK, json_incref(result), err);
}

/* Takes `data` over. It is written in ASCII, since some readers split lines at U+2028 too. */
static int send_event(struct exchange *exchange, const char *name, json_t *data, struct error *err)
{
    AUTO_JSON *owned = data;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT | JSON_ENSURE_ASCII);
    AUTO_JSON *event = text ? json_sprintf("event: %s\ndata: %s\n\n", name, text) : NULL;

    if (!event)
        return out_of_memory(err);
    return exchange_stream(exchange, TYPE_EVENTS, json_string_value(event),
                           json_string_length(event), err);
}

/* Unless it is the end, the start of a character waits for its rest. */
static int send_output(struct exchange *exchange, struct stream *stream, bool is_end,
                       struct error *err)
{
    size_t kept = is_end ? 0 : utf8_unfinished(stream->data, stream->size);
    size_t size = stream->size - kept;
    AUTO_JSON *data = json_object();

    if (size == 0)
        return exchange_stream(exchange, TYPE_EVENTS, NULL, 0, err);
    TRY(add_bytes(data, "chunk", "base64", stream->data, size, err));
    memmove(stream->data, stream->data + size, kept);
    stream->size = kept;
    return send_event(exchange, stream->name, json_incref(data), err);
}

static int send_frame(struct exchange *exchange, struct streams *streams, struct error *err)
{
    const struct link *link = &exchange->link;
    struct stream *stream = &streams->each[link->kind == LINK_STDERR];

    if (is_output(link))
        return append(stream, link, err) < 0 ? -1 : send_output(exchange, stream, false, err);
    for (size_t i = 0; link->kind == LINK_END && i < ARRAY_LEN(streams->each); i++)
        TRY(send_output(exchange, &streams->each[i], true, err));
    if (link->size == 0)
        return 0;
    return send_event(exchange, link->kind == LINK_END ? "exit" : "item",
                      json_parse(link->data, link->size, err), err);
}

static int send_events(struct exchange *exchange, struct error *err)
{
    STREAMS(streams);

    while (exchange->link.kind != LINK_END) {
        int came = exchange_await(exchange, deadline_in_ms(KEEP_ALIVE_MS), err);

        TRY(came);
        TRY(came ? send_frame(exchange, &streams, err)
                 : exchange_stream(exchange, TYPE_EVENTS, ":\n\n", 3, err));
    }
    return 0;
}

int reply_events(struct exchange *exchange, const char *detail, struct error *err)
{
    (void)detail;
    watch_client(exchange);
    if (send_events(exchange, err) < 0 &&
        (!exchange->answered || err->code == ECANCELED ||
         send_event(exchange, "error", fault_describe(err), err) < 0))
        return -1;
    return exchange_end_stream(exchange, err);
}
