/* Fuzzes the messages of Connect. However a stream is cut into pieces, it has the same messages,
 * and a message that is wrapped again reads back the same. */
#include "service/front/e2b/connect.h"
#include "tests/fuzz/pieces.h"

void fuzz_start(void)
{
    static const char stream[] = "\3\0\0\0\0\17{\"stdin\":\"YQ\"} \0\0\0\0\0\2\0\0\0\2{}";

    fuzz_seed(stream, sizeof stream - 1);
    fuzz_seed_text("a{'process':{'pid':1},'stdin':'-_8='}");
}

static void check_bytes(const char *text)
{
    AUTO(blob_free) struct blob bytes = {0};
    AUTO(blob_free) struct blob again = {0};
    struct error err;

    if (connect_decode_bytes(text, &bytes, &err) < 0)
        return;

    AUTO_JSON *encoded = connect_encode_bytes(bytes.data, bytes.size);
    MUST(connect_decode_bytes(json_string_value(encoded), &again, &err) == 0);
    MUST(again.size == bytes.size && memcmp(again.data, bytes.data, bytes.size) == 0);
}

static void check_message(json_t *message)
{
    AUTO(blob_free) struct blob envelope = {0};
    AUTO_JSON *again = NULL;
    struct error err;

    MUST(json_is_object(message));
    MUST(connect_wrap(json_incref(message), 0, &envelope, &err) == 0);

    struct pieces pieces = pieces_of((struct input){envelope.data, envelope.size}, SIZE_MAX);
    MUST(connect_read_message(&pieces.source, &again, &err) == 1 && json_equal(message, again));
    check_bytes(json_get_string(message, "stdin") ?: "");
}

/* The last item is how the stream has ended. */
static json_t *read_stream(struct pieces pieces)
{
    json_t *messages = json_array(), *message;
    struct error err;
    int result;

    while ((result = connect_read_message(&pieces.source, &message, &err)) > 0) {
        check_message(message);
        json_array_append_new(messages, message);
    }
    json_array_append_new(messages, json_integer(result < 0 ? err.code : 0));
    return messages;
}

void fuzz_one(struct input input)
{
    size_t size = input_number(&input, 1) + 1;
    struct pieces whole = pieces_of(input, size);
    AUTO_JSON *at_once = read_stream(pieces_of(input, SIZE_MAX));
    AUTO_JSON *in_pieces = read_stream(pieces_of(input, size));
    AUTO_JSON *unary = connect_read_whole(&whole.source, &(struct error){0});

    MUST(json_equal(at_once, in_pieces));
    if (unary)
        check_message(unary);
}
