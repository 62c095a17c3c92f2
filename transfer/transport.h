/* The two ways for a bundle to travel. */
#pragma once

#include "transfer/references.h"
#include "transfer/session.h"

struct transport {
    /* Every file is open. Fills in their contents. */
    int (*send)(struct session *session, struct error *err);
    int (*read_manifest)(struct session *session, struct error *err);
    /* Writes the files that move. */
    int (*fill)(struct session *session, struct error *err);
};

/* In objects.c and stream.c. */
extern const struct transport object_transport, stream_transport;

/* Fetches and checks the index of each file that moves. */
int objects_read_indexes(struct session *session, struct error *err);

/* Fetches the names of the chunks that an encrypted index uses. They last until the session next
 * reads an object. */
int objects_read_references(struct session *session, struct sha256 index,
                            struct references *references, struct error *err);

/* Removes the manifest and the private objects that a send may have left, as far as it can. */
void objects_withdraw(struct session *session);
