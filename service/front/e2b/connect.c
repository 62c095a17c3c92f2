#include "service/front/e2b/connect.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "base/text.h"
#include "service/front/limits.h"
#include "service/wire/fault.h"

static int refuse_size(struct error *err)
{
    return error_set(err, FAULT_TOO_LARGE, "a message has at most %d MiB",
                     (int)(CONNECT_MESSAGE_MAX / MIB));
}

/* Reads until `text` has `size` bytes or the source ends. The buffer grows only as bytes arrive, so
 * a size that is merely announced costs nothing. */
static int read_up_to(struct source *source, size_t size, struct blob *text, struct error *err)
{
    for (size_t room = 0; text->size < size;) {
        if (text->size == room) {
            uint8_t *grown = realloc(text->data, room = MIN(size, 2 * room + 4 * KIB));

            if (!grown)
                return fault_no_memory(err);
            text->data = grown;
        }

        ssize_t count = source_read(source, text->data + text->size, room - text->size, err);
        if (count <= 0)
            return (int)count;
        text->size += (size_t)count;
    }
    return 0;
}

static json_t *parse(const struct blob *text, struct error *err)
{
    if (text->size == 0)
        return json_object();
    if (json_measure((const char *)text->data, text->size).values > JSON_VALUES_MAX) {
        error_record(err, FAULT_TOO_LARGE, "a message has at most %d values", JSON_VALUES_MAX);
        return NULL;
    }

    json_t *message = json_parse(text->data, text->size, err);
    if (!message)
        err->code = FAULT_INVALID;
    return message;
}

json_t *connect_read_whole(struct source *source, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    if (read_up_to(source, CONNECT_MESSAGE_MAX + 1, &text, err) < 0 ||
        (text.size > CONNECT_MESSAGE_MAX && refuse_size(err) < 0))
        return NULL;
    return parse(&text, err);
}

static int refuse_cut(struct error *err)
{
    return error_set(err, FAULT_INVALID, "the stream ends within a message");
}

int connect_read_message(struct source *source, json_t **message, struct error *err)
{
    AUTO(blob_free) struct blob header = {0};
    AUTO(blob_free) struct blob text = {0};
    uint32_t size;

    TRY(read_up_to(source, CONNECT_HEADER_SIZE, &header, err));
    if (header.size < CONNECT_HEADER_SIZE)
        return header.size == 0 ? 0 : refuse_cut(err);
    if (header.data[0] != 0)
        return error_set(err, FAULT_UNSUPPORTED, "a message may not be compressed, or have flags");
    memcpy(&size, header.data + 1, sizeof size);
    if ((size = be32toh(size)) > CONNECT_MESSAGE_MAX)
        return refuse_size(err);
    TRY(read_up_to(source, size, &text, err));
    if (text.size < size)
        return refuse_cut(err);
    return (*message = parse(&text, err)) ? 1 : -1;
}

int connect_wrap(json_t *message, uint8_t flags, struct blob *envelope, struct error *err)
{
    AUTO_JSON *owned = message;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT);
    size_t length = text ? strlen(text) : 0;
    uint32_t size = htobe32((uint32_t)length);

    if (!text || !(envelope->data = malloc(CONNECT_HEADER_SIZE + length)))
        return fault_no_memory(err);
    envelope->data[0] = flags;
    memcpy(mempcpy(envelope->data + 1, &size, sizeof size), text, length);
    envelope->size = CONNECT_HEADER_SIZE + length;
    return 0;
}

int connect_decode_bytes(const char *text, struct blob *bytes, struct error *err)
{
    size_t length = strlen(text);
    int variant = strpbrk(text, "-_") ? sodium_base64_VARIANT_URLSAFE_NO_PADDING
                                      : sodium_base64_VARIANT_ORIGINAL_NO_PADDING;

    if (!(bytes->data = calloc(length + 1, 1)))
        return fault_no_memory(err);
    while (length > 0 && text[length - 1] == '=')
        length--;
    if (sodium_base642bin(bytes->data, length, text, length, NULL, &bytes->size, NULL, variant) < 0)
        return error_set(err, FAULT_INVALID, "bytes must be in base64");
    return 0;
}

json_t *connect_encode_bytes(const void *data, size_t size)
{
    AUTO_FREE char *text = malloc(BASE64_SIZE(size));

    if (!text)
        return NULL;
    text_base64(text, data, size);
    return json_string_nocheck(text);
}
