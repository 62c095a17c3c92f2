/* Fuzzes the keeper's parsers. Each input is tried as a reply from the VMM and as a message. */
#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "keeper/protocol.h"
#include "keeper/vmm_client.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/frames.h"

void fuzz_start(void)
{
    fuzz_seed_text("HTTP/1.1 204 No Content\r\n\r\n");
    fuzz_seed_text("HTTP/1.1 400 Bad Request\r\nContent-Length: 71\r\n\r\n"
                   "{'fault_message':'m','fault_hint':'h','fault_kind':'unusable_snapshot'}");
    fuzz_seed_text("{'op':'ttl','ttl_ms':1}");
    fuzz_seed_text("{'error':'e\\u001b','hint':'h','code':2}");
    fuzz_seed_text("{'ended':'why','orderly':true}");
}

static void check_printable(const char *text)
{
    char copy[sizeof(struct error)];

    text_copy(copy, sizeof copy, text);
    text_make_printable(copy, strlen(copy));
    MUST(strcmp(copy, text) == 0);
}

static void try_as_answer(struct input input)
{
    AUTO_CLOSE int api = socket_holding(SOCK_STREAM, input.data, input.size);
    struct error err;

    if (vmm_await(api, NEVER, &err) == 0) {
        MUST(input.size > 12 && memcmp(input.data, "HTTP/1.1 204", 12) == 0);
        return;
    }
    MUST(err.code == EINVAL || err.code == EBADMSG || err.code == ENOSPC || err.code == EPROTO ||
         err.code == EPIPE);
    check_printable(err.message);
    check_printable(err.hint);
}

static void try_as_message(struct input input)
{
    AUTO_CLOSE int fd = socket_holding(SOCK_SEQPACKET, input.data, input.size);
    struct error err;
    AUTO_JSON *message = keeper_receive(fd, NEVER, NULL, &err);

    if (message) {
        MUST(json_is_object(message) && !json_is_string(json_object_get(message, "ended")));
        return;
    }
    check_printable(err.message);
    check_printable(err.hint);
}

void fuzz_one(struct input input)
{
    input = input_take(&input, 2 * MESSAGE_SIZE_MAX);
    try_as_answer(input);
    try_as_message(input);
}
