/* A parcel that is about to leave this host, with its files open. */
#pragma once

#include "sandbox/transfer/client.h"
#include "transfer/bundle.h"

/* A zeroed one can be closed. */
struct departure {
    struct parcel parcel;
    struct fd_list fds;
};

void departure_begin(struct departure *departure, enum parcel_kind kind, const char *name,
                     const char *template_name);
/* It only borrows `fd`. */
int departure_add(struct departure *departure, const char *name, int fd, struct error *err);
/* With `repair`, what the store seems to have is sent too. */
int departure_send(struct departure *departure, struct courier *courier, struct route route,
                   bool repair, struct error *err);
void departure_close(struct departure *departure);
