/* The library's end of a connection to dayfly-transfer. */
#pragma once

#include "sandbox/api.h"
#include "store/location.h"
#include "transfer/protocol.h"

struct transfer_client {
    /* From the caller's options. */
    uint64_t flags;
    struct progress progress;
    struct bundle_key key;
    const char *credentials_cache;

    /* The other side, which is set before the start. */
    struct location location; /* its URL is empty for a stream */
    int stream;
    bool fails_fast; /* it gives up within seconds on a store that does not answer */

    int socket;
    pid_t pid;
    struct dayfly_transfer_result result;
};

/* clang-format off */
#define TRANSFER_CLIENT_INIT {.socket = -1}
/* clang-format on */

/* Takes the caller's options, which may be NULL. */
int transfer_configure(struct transfer_client *client, const struct dayfly_transfer_options *given,
                       struct error *err);

/* Starts the program, and has it open the other side. */
int transfer_start(struct transfer_client *client, bool sends, struct error *err);

/* Sends `request` and releases it. Returns the answer, or NULL. */
json_t *transfer_ask(struct transfer_client *client, json_t *request, const struct fd_list *fds,
                     struct error *err);

/* Waits for the program to end. That first withdraws a bundle that has private files. */
void transfer_close(struct transfer_client *client);
