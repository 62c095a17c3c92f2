/* A bundle that is about to leave this host, with its files open. */
#pragma once

#include "sandbox/transfer/client.h"

/* A zeroed struct is safe to close. */
struct upload {
    struct bundle bundle;
    struct fd_list fds;
};

void upload_begin(struct upload *upload, enum bundle_kind kind, const char *name,
                  const char *template_name);
/* Adds a file to the bundle. It reopens the file, so the caller keeps `fd`. */
int upload_add(struct upload *upload, const char *name, int fd, struct error *err);
int upload_send(struct upload *upload, struct transfer_client *client, struct error *err);
void upload_close(struct upload *upload);
