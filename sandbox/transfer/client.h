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

    /* The remote store or the stream. Set these before transfer_start. */
    struct location location; /* its URL is empty for a stream */
    int stream;
    bool fails_fast; /* give up within seconds if the store does not answer */

    int socket;
    pid_t pid;
    struct dayfly_transfer_result result;
};

/* clang-format off */
#define TRANSFER_CLIENT_INIT {.socket = -1}
/* clang-format on */

/* Checks and stores the caller's options, which may be NULL, and reads the key file. */
int transfer_configure(struct transfer_client *client, const struct dayfly_transfer_options *given,
                       struct error *err);

/* Starts dayfly-transfer, and has it open the remote store or the stream. */
int transfer_start(struct transfer_client *client, bool sends, struct error *err);

/* Sends `request` and releases it. Returns the answer, or NULL. */
json_t *transfer_ask(struct transfer_client *client, json_t *request, const struct fd_list *fds,
                     struct error *err);

/* Waits for dayfly-transfer to exit. If it has pushed a bundle with private files, it first removes
 * that from the store. */
void transfer_close(struct transfer_client *client);
