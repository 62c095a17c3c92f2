/* The library's hold on dayfly-transfer, which does all that touches a store or a stream, without
 * privilege. It is handed open files, and never makes one of this host's.
 *
 *     to send:     "open", then "send" with the bundle and its files
 *     to receive:  "open", then "manifest", then "fill" with the files that this host lacks
 *     to compare:  "open", then "manifest", "digest" with a file, and "date" for the manifest's
 * time to remove:   "open", then "remove_template" or "prune"
 *
 * Lines of progress can come ahead of an answer. */
#pragma once

#include <sys/types.h>

#include "base/message.h"
#include "sandbox/api.h"
#include "transfer/key_file.h"

#define TRANSFER_FD 3

/* The other side. */
struct route {
    const char *url; /* whole; NULL for a stream */
    int stream;
    bool is_impatient; /* it gives up within seconds on a store that does not answer */
    struct bundle_key key;
};

struct transfer_client {
    int socket;
    pid_t pid;
    struct progress progress;
    struct dayfly_transfer_result tally;
};

#define TRANSFER_CLIENT_INIT \
    {                        \
        .socket = -1         \
    }

/* For a service, whose environment stays the same. From now on the clients of this process and of
 * its children keep the credentials that they look up in a file in memory, for each other. */
int transfer_share_credentials(struct error *err);

int transfer_start(struct transfer_client *client, struct route route, bool sends,
                   struct error *err);

/* Takes `request` over. NULL on failure. */
json_t *transfer_ask(struct transfer_client *client, json_t *request, const struct fd_list *fds,
                     struct error *err);

/* Waits for its end. It first takes back a bundle that has private files. */
void transfer_close(struct transfer_client *client);
