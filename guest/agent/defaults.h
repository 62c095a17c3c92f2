/* The user, the directory and the variables of requests that do not name their own. */
#pragma once

#include "guest/strings.h"

/* The file holds the payload of a FRAME_DEFAULTS. Its name ends in its version. */
#define STORED_FOLDER "/etc/dayfly"
#define STORED_DEFAULTS STORED_FOLDER "/defaults.1"

/* A set of defaults never changes and is never freed, so a request may keep pointers into it. */
struct defaults {
    const char *user;      /* empty for root */
    const char *directory; /* an absolute path; or empty for the workspace */
    struct strings variables;
    const uint8_t *text; /* all of them, as a FRAME_DEFAULTS holds them */
    size_t text_size;
};

const struct defaults *defaults_get(void);

/* Takes the defaults that the guest had before a cold boot. Call it once, at the start. */
void defaults_load(void);

/* Handles a FRAME_DEFAULTS. An empty user or directory stays as it is, and the variables are added
 * to the earlier ones. The directory is created if it is missing, and then belongs to the user. */
int defaults_amend(const struct frame *frame, struct error *err);

/* Returns the template's variables, which those of the defaults override. */
struct strings defaults_of_template(void);

/* Handles a FRAME_ENVIRONMENT, which sets the template's variables. It succeeds only once. */
int defaults_set_template(const struct frame *frame, struct error *err);
