/* The run directory has a folder for each sandbox, and the sandbox is alive while its keeper holds
 * the lock on that folder. The folders in HOME_DISKS are locked and swept by the same rule. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define SANDBOX_ID_LENGTH 36
#define SHORT_ID_LENGTH 18

/* The entries of a sandbox's folder. */
#define ENTRY_KEEPER "keeper.sock"
#define ENTRY_VSOCK "vsock.sock"
#define ENTRY_PAUSED "paused"       /* exists while the sandbox is paused */
#define ENTRY_UNSETTLED "unsettled" /* exists while it is being hibernated or woken */
#define ENTRY_RESTORED "restored"   /* exists once its VMM may have been replaced */
#define ENTRY_SECRETS "secrets"     /* once it has had secrets, this names their owner */
#define ENTRY_RECORD "record.json"
#define ENTRY_LOG "console.log"
#define ENTRY_OLD_LOG "console.log.1"
#define ENTRY_EGRESS_LOG "egress.log"
#define ENTRY_OLD_EGRESS_LOG "egress.log.1"

struct sandbox_id {
    char text[SANDBOX_ID_LENGTH + 1];
};

/* Makes a random UUID. */
int sandbox_id_make(struct sandbox_id *id, struct error *err);
bool sandbox_id_is_valid(const char *text);

/* A whole id is a credential, so names that other users of the host can read contain only its
 * start. The start has 60 random bits, enough to keep names unique, and the other 62 stay
 * secret. */
struct short_id {
    char text[SHORT_ID_LENGTH + 1];
};

struct short_id sandbox_id_shorten(const char *id);

/* Makes the folder, and returns the descriptor that holds its lock. */
int registry_add(int run, const char *id, struct error *err);

/* A folder in HOME_DISKS that is being filled. Closing the draft removes whatever is still under
 * its name, and so does a sweep after a crash. */
struct draft_folder {
    int fd;
    int disks; /* borrowed */
    struct sandbox_id name;
};

/* clang-format off */
#define DRAFT_FOLDER_INIT {.fd = -1}
/* clang-format on */

int draft_folder_open(struct draft_folder *draft, int disks, struct error *err);
void draft_folder_close(struct draft_folder *draft);

/* The name of a sandbox's socket in HOME_BERTHS, and of its Nomad job. It has only the short id. */
struct berth_name {
    char text[32];
};

struct berth_name berth_name(const char *id);

/* Expands a prefix to a whole id, searching the live, hibernated and stopped sandboxes. */
int registry_resolve(const char *prefix, struct sandbox_id *id, struct error *err);
