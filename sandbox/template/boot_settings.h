/* What a template gives each boot of a guest. A bake notes it on the guest's disk, so that a cold
 * boot finds it on any host, whatever has become of the template. The host does not parse what it
 * reads there: it hands the same bytes back to the guest. */
#pragma once

#include "base/file.h"
#include "sandbox/dayfly.h"
#include "store/template.h"

#define BOOT_SETTINGS_FOLDER "/etc/dayfly"

/* A zeroed one has no settings, and can be freed. */
struct boot_settings {
    struct blob environment;  /* strings NAME=VALUE, each with its NUL */
    struct blob start, ready; /* shell commands; empty for none */
};

void boot_settings_free(struct boot_settings *settings);

/* Each replaces what `settings` held. */
int boot_settings_from_template(struct boot_settings *settings, const struct template *template,
                                struct error *err);
int boot_settings_read(struct boot_settings *settings, dayfly_sandbox *guest, struct error *err);

int boot_settings_write(const struct boot_settings *settings, dayfly_sandbox *guest,
                        struct error *err);
