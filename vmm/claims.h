/* What a description takes from the host as soon as it is given, before any boot. Orchestrators
 * count on that: for the refusal, and to set up a new tap or socket before the guest runs. */
#pragma once

#include "vmm/config.h"

/* A zeroed one holds nothing. Descriptors ("fd:") serve once, so they are left for the boot. */
struct claims {
    struct claim {
        char *name;
        int fd;
        bool is_socket;
    } each[2 * DEVICES_MAX]; /* the old description's, and the new one's */
    size_t count;
};

/* Tries the files that `next` names and `before` did not, holds its taps and its vsock socket, and
 * lets go of the rest. After a failure it still holds what it held. */
int claims_update(struct claims *claims, const struct config *before, const struct config *next,
                  struct error *err);

/* Each returns a new descriptor of what is held under that name, which it holds now if need be. */
int claims_lend_tap(struct claims *claims, const char *name, struct error *err);
int claims_lend_socket(struct claims *claims, const char *path, struct error *err);

/* Once the machine starts, its devices have all that there is. */
void claims_hand_over(struct claims *claims);
/* Removes the socket's file too. */
void claims_close(struct claims *claims);
