/* Keeps "localhost" and the guest's own name in /etc/hosts, and leaves all else in it alone. A
 * failure is only logged: the file is the user's to lock or to break. */
#pragma once

#include "base/error.h"

/* Call it at each boot. */
void hosts_init(void);

/* Call it when the host name has changed. It does nothing in an image whose libc finds that name
 * through nss-myhostname, which spares each create a write to the disk. */
void hosts_follow_name(void);

/* Makes the file at `path` map localhost, and `name` unless that is NULL, to `address`. The line
 * that an earlier call added for a name is taken out. */
int hosts_update(const char *path, const char *name, const char *address, struct error *err);
