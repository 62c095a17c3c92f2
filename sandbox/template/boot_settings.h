/* The settings that a template applies at each boot of a guest. A bake writes them to the guest's
 * disk, so that a cold boot finds them on any host, even if the template has changed or is gone.
 * The host does not parse what it reads there: it passes the same bytes back to the guest. */
#pragma once

#include "base/file.h"
#include "sandbox/dayfly.h"
#include "store/template.h"

#define BOOT_SETTINGS_FOLDER "/etc/dayfly"

/* A zeroed struct has no settings, and is safe to free. */
struct boot_settings {
    struct blob environment;  /* strings NAME=VALUE, each with its NUL */
    struct blob start, ready; /* shell commands; empty for none */
    struct blob user, cwd;    /* of those commands; empty for root and the workspace */
};

void boot_settings_free(struct boot_settings *settings);

/* These two functions replace the contents of `settings`, from a template or from the guest's
 * disk. */
int boot_settings_from_template(struct boot_settings *settings, const struct template *template,
                                struct error *err);
int boot_settings_read(struct boot_settings *settings, dayfly_sandbox *guest, struct error *err);

int boot_settings_write(const struct boot_settings *settings, dayfly_sandbox *guest,
                        struct error *err);
