/* Tells the host what stat(2) does not say about a file. */
#pragma once

#include <sys/stat.h>

#include "guest/agent/account.h"
#include "guest/channel.h"

/* The owner and the group of the last entry, since the next one mostly has the same. It starts
 * zeroed. */
struct names {
    struct account owner;
    gid_t gid;
    char group[LOGIN_NAME_MAX];
};

/* Sends the FRAME_DETAILS of the entry `path` in `dir`. */
int details_send(struct channel *channel, struct names *names, int dir, const char *path,
                 const struct stat *info, struct error *err);
