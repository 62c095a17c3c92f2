/* Keeps "localhost" and the guest's own name in /etc/hosts, and leaves the rest of the file alone.
 * A failure is only logged, because the user is free to lock or break that file. */
#pragma once

#include "base/file.h"

#define HOSTS "/etc/hosts"

/* Adds "localhost" to /etc/hosts if it is missing. Call it at each boot. */
void hosts_init(void);

/* Writes the current host name to /etc/hosts. Call it when the name has changed. It does nothing in
 * an image whose libc resolves that name through nss-myhostname, which saves a disk write in each
 * create. */
void hosts_follow_name(void);

/* Ensures that the file at `path` has an entry for localhost, and maps `name` to `address` unless
 * `name` is NULL. It removes the line that an earlier call added for a name. */
int hosts_update(const char *path, const char *name, const char *address, struct error *err);

/* Reads the file as it would be without the line for the guest's name. */
int hosts_read_without_name(int fd, struct blob *text, struct error *err);
