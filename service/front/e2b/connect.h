/* The messages of Connect, the RPC protocol of E2B's process and file services, in its JSON form.
 * In a stream, each message has an envelope: a byte of flags, and its size in four bytes. */
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "service/front/e2b/source.h"

#define CONNECT_MESSAGE_MAX (16 * MIB)
#define CONNECT_HEADER_SIZE 5
#define CONNECT_END_OF_STREAM 2 /* a flag */

#define TYPE_CONNECT "application/connect+json"

/* Reads all of the source as one object. An empty source counts as an empty object. */
json_t *connect_read_whole(struct source *source, struct error *err);

/* Reads a stream's next message. Returns 1 for a message, and 0 at the end of the stream. */
int connect_read_message(struct source *source, json_t **message, struct error *err);

/* Puts a message into an envelope, and releases it. */
int connect_wrap(json_t *message, uint8_t flags, struct blob *envelope, struct error *err);

/* These convert between bytes and their form in JSON. The first accepts either of base64's
 * alphabets, with or without padding. */
int connect_decode_bytes(const char *text, struct blob *bytes, struct error *err);
json_t *connect_encode_bytes(const void *data, size_t size);
