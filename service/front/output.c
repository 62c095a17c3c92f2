/* Sends a command's output in JSON: as text, and also as base64 if it is not valid UTF-8. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/verb.h"
#include "service/front/keep_alive.h"
#include "service/front/replies.h"

#define HALF (OUTPUT_SIZE_MAX / 2)
#define CUT_LINE "\n[dayfly: %zu bytes of output were left out here]\n"

/* A command's stdout or stderr. `size` counts all the bytes received. Past OUTPUT_SIZE_MAX, the
 * second half of `data` is a ring buffer of the latest bytes. */
struct stream {
    const char *name, *exact_name;
    char *data;
    size_t size;
};

struct streams {
    struct stream each[2];
    const char *items_key; /* NULL for a call that has no items */
    json_t *items;
    size_t items_size; /* counts all the bytes received */
};

#define STREAMS(name, ...) \
    AUTO(streams_free)     \
    struct streams name = {{{"stdout", "stdout_base64"}, {"stderr", "stderr_base64"}}, __VA_ARGS__}

static void streams_free(struct streams *streams)
{
    free(streams->each[0].data);
    free(streams->each[1].data);
    json_decref(streams->items);
}

/* Returns the index in `data` of the stream's byte with that number. */
static size_t place_of(size_t number)
{
    return number < HALF ? number : HALF + number % HALF;
}

static int append(struct stream *stream, const char *data, size_t size, struct error *err)
{
    char *grown = realloc(stream->data, MIN(stream->size + size, OUTPUT_SIZE_MAX) + 1);

    if (!grown)
        return fault_no_memory(err);
    stream->data = grown;
    for (const char *end = data + size; data < end;) {
        size_t place = place_of(stream->size);
        size_t count = MIN((size_t)(end - data), OUTPUT_SIZE_MAX - place);

        memcpy(grown + place, data, count);
        stream->size += count;
        data += count;
    }
    return 0;
}

/* Rewrites an overlong stream as its start, a line that says how much is missing, and its end.
 * Neither cut splits a character. */
static int join_ends(struct stream *stream, struct error *err)
{
    size_t start_size = HALF - utf8_unfinished(stream->data, HALF);
    size_t resume = stream->size - HALF;
    char line[sizeof CUT_LINE + 20];

    for (int i = 0; i < 3 && (stream->data[place_of(resume)] & 0xc0) == 0x80; i++)
        resume++;
    text_format(line, sizeof line, CUT_LINE, resume - start_size);

    char *joined = malloc(OUTPUT_SIZE_MAX + sizeof line);
    if (!joined)
        return fault_no_memory(err);

    size_t end_size = stream->size - resume;
    size_t before_wrap = MIN(end_size, OUTPUT_SIZE_MAX - place_of(resume));
    char *out = stpcpy(mempcpy(joined, stream->data, start_size), line);
    out = mempcpy(out, stream->data + place_of(resume), before_wrap);
    out = mempcpy(out, stream->data + HALF, end_size - before_wrap);
    free(stream->data);
    stream->data = joined;
    stream->size = (size_t)(out - joined);
    return 0;
}

static bool is_output(const struct link *link)
{
    return link->kind == LINK_DATA || link->kind == LINK_STDERR;
}

/* The items past ITEMS_SIZE_MAX are left out. Each counts for more than its text, since it takes
 * more memory once it is parsed. */
static int keep_item(struct streams *streams, const struct link *link, struct error *err)
{
    if ((streams->items_size += link->size + KIB) > ITEMS_SIZE_MAX)
        return 0;

    json_t *item = json_parse(link->data, link->size, err);
    TRY(item ? 0 : -1);
    return json_array_append_new(streams->items, item) < 0 ? fault_no_memory(err) : 0;
}

static json_t *collect(struct exchange *exchange, struct streams *streams, struct error *err)
{
    const struct link *link = &exchange->link;

    while (exchange_await(exchange, err) == 0) {
        if (link->kind == LINK_END)
            return json_parse(link->data, link->size, err);
        if (is_output(link) &&
            append(&streams->each[link->kind == LINK_STDERR], link->data, link->size, err) < 0)
            break;
        if (link->kind == LINK_ITEM && keep_item(streams, link, err) < 0)
            break;
    }
    return NULL;
}

/* Describes a failure after the response has begun. The object is both an Error and the result of a
 * failed command, because some clients look only at the result. */
static json_t *describe_failure(struct stream *errors, int64_t start, struct error *err)
{
    AUTO_JSON *result = keep_alive_describe(err);
    bool is_in_line = errors->size > 0 && errors->data[place_of(errors->size - 1)] != '\n';
    char line[sizeof err->message + 16];

    text_format(line, sizeof line, "%sdayfly: %s\n", is_in_line ? "\n" : "", err->message);
    if (append(errors, line, strlen(line), err) < 0 ||
        json_object_update_new(result,
                               json_pack("{si sb sb sI}", "exit_code", EXIT_DAYFLY, "timed_out",
                                         false, "out_of_memory", false, "duration_ms",
                                         (json_int_t)((clock_now() - start) / NS_PER_MS))) < 0)
        return NULL;
    return json_incref(result);
}

/* Sends `result` with the streams, and releases it. If it is NULL, the call has failed with
 * `err`. */
static int respond(struct exchange *exchange, struct streams *streams, json_t *result,
                   int64_t start, struct error *err)
{
    bool fails_late = !result && exchange->answered && err->code != ECANCELED;
    AUTO_JSON *body = fails_late ? describe_failure(&streams->each[1], start, err) : result;
    bool truncated = streams->items_size > ITEMS_SIZE_MAX;

    if (!body)
        return -1;
    for (struct stream *one = streams->each; one < streams->each + ARRAY_LEN(streams->each);
         one++) {
        if (one->size > OUTPUT_SIZE_MAX) {
            TRY(join_ends(one, err));
            truncated = true;
        }
        if (!utf8_add_bytes(body, one->name, one->exact_name, one->data, one->size))
            return fault_no_memory(err);
    }
    if (streams->items_key)
        json_object_set(body, streams->items_key, streams->items);
    json_object_set_new(body, "truncated", json_boolean(truncated));
    return exchange_respond_json(exchange, HTTP_STATUS_OK, json_incref(body), err);
}

int reply_output(struct exchange *exchange, const char *items_key, struct error *err)
{
    int64_t start = clock_now();
    STREAMS(streams, items_key, json_array());

    exchange_watch_client(exchange);
    return respond(exchange, &streams, collect(exchange, &streams, err), start, err);
}

int reply_unstarted(struct exchange *exchange, const char *items_key, struct error *err)
{
    STREAMS(streams, items_key, json_array());

    return respond(exchange, &streams, NULL, clock_now(), err);
}

/* Sends the stream's bytes as an event. An incomplete last character is held back, unless the
 * stream has ended. */
static int send_output(struct exchange *exchange, struct stream *stream, bool is_end,
                       struct error *err)
{
    size_t kept = is_end ? 0 : utf8_unfinished(stream->data, stream->size);
    size_t size = stream->size - kept;
    AUTO_JSON *data = json_object();

    if (size == 0)
        return exchange_stream(exchange, TYPE_EVENTS, NULL, 0, err);
    if (!utf8_add_bytes(data, "chunk", "base64", stream->data, size))
        return fault_no_memory(err);
    memmove(stream->data, stream->data + size, kept);
    stream->size = kept;
    return exchange_send_event(exchange, stream->name, json_incref(data), err);
}

static int send_frame(struct exchange *exchange, struct streams *streams, struct error *err)
{
    const struct link *link = &exchange->link;
    struct stream *stream = &streams->each[link->kind == LINK_STDERR];

    if (is_output(link)) {
        TRY(append(stream, link->data, link->size, err));
        return send_output(exchange, stream, false, err);
    }
    for (size_t i = 0; link->kind == LINK_END && i < ARRAY_LEN(streams->each); i++)
        TRY(send_output(exchange, &streams->each[i], true, err));
    if (link->size == 0)
        return 0;
    return exchange_send_event(exchange, link->kind == LINK_END ? "exit" : "item",
                               json_parse_value(link->data, link->size, err), err);
}

int reply_events(struct exchange *exchange, struct error *err)
{
    STREAMS(streams);

    exchange_watch_client(exchange);
    do {
        TRY(exchange_await(exchange, err));
        TRY(send_frame(exchange, &streams, err));
    } while (exchange->link.kind != LINK_END);
    return exchange_end_stream(exchange, err);
}
