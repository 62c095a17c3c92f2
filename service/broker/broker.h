/* The root half of dayflyd. It has one thread, parses nothing, and forks a worker for each call. */
#pragma once

#include "base/error.h"

/* Starts the front on `listener`, and serves until SIGTERM or SIGINT. The broker's children exit
 * with it, but the sandboxes keep running. */
int broker_run(int listener, struct error *err);

/* In credentials.c. */

/* Makes an API key, unless one has ever been made. Prints the key, and saves it with `url` in the
 * SDKs' config file. That file belongs to the user who ran sudo, or else to the current user. */
int credentials_make_first_key(const char *url, struct error *err);

/* Reads the secret that signs URLs into the settings, after making it if need be. */
int credentials_load_secret(struct error *err);

/* In upkeep.c. */

/* Restricts the egress policies of the service's live sandboxes to the ceiling, which may have been
 * lowered since they started. A sandbox for which that fails loses all egress. */
int upkeep_enforce_ceiling(void);

/* Hibernates the service's persistent sandboxes when they are idle, and audits those that end. */
_Noreturn void upkeep_run(void);
