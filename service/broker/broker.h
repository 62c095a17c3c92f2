/* The root half of dayflyd. It has one thread, parses nothing, and forks a worker for each call. */
#pragma once

#include "base/error.h"

/* Starts the front on `listener`, and serves until SIGTERM or SIGINT. All its children end with it,
 * and no sandbox does. */
int broker_run(int listener, struct error *err);

/* In credentials.c. */

/* Makes a key unless one was ever made. It is printed, and saved with `url` where the SDKs look:
 * for the user who ran sudo, or else for ours. */
int credentials_make_first_key(const char *url, struct error *err);

/* Reads the secret that signs URLs into the settings, after making it if need be. */
int credentials_load_secret(struct error *err);

/* In upkeep.c. */

/* Cuts the policies of the service's live sandboxes down to the ceiling, which may have been
 * lowered since they started. One that cannot be changed loses all egress. */
int upkeep_enforce_ceiling(void);

/* Hibernates the service's persistent sandboxes when they are idle, and audits those that end. */
_Noreturn void upkeep_run(void);
