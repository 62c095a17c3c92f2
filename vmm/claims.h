/* Acquires the host resources that a description names as soon as the description is set, before
 * the boot. Orchestrators rely on this to get errors early, and to set up a new tap or socket
 * before the guest runs. */
#pragma once

#include "vmm/config.h"

/* The taps and sockets that are held open. A zeroed struct holds none. A descriptor ("fd:") can be
 * used only once, so it is left for the boot. */
struct claims {
    struct claim {
        char *name;
        int fd;
        bool is_socket;
    } each[2 * DEVICES_MAX]; /* room for both the old description and the new one */
    size_t count;
};

/* Checks that the files which are new in `next` can be opened, holds its taps and its vsock socket,
 * and releases all others. After a failure, it holds the same resources as before. */
int claims_update(struct claims *claims, const struct config *before, const struct config *next,
                  struct error *err);

/* These return a duplicate descriptor of the tap or socket, which they first claim if need be. */
int claims_lend_tap(struct claims *claims, const char *name, struct error *err);
int claims_lend_socket(struct claims *claims, const char *path, struct error *err);

/* Closes the held descriptors when the machine starts. The devices have their own by then. */
void claims_hand_over(struct claims *claims);
/* Closes the held descriptors, and removes the socket's file. */
void claims_close(struct claims *claims);
