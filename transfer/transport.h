/* A bundle travels in one of two ways: as objects in a store, or as a stream. */
#pragma once

#include "transfer/references.h"
#include "transfer/session.h"

struct transport {
    /* Sends the bundle, and fills in each file's `contents`. Every file must be open. */
    int (*send)(struct session *session, struct error *err);
    int (*read_manifest)(struct session *session, struct error *err);
    /* Writes the files that move. */
    int (*fill)(struct session *session, struct error *err);
};

/* These are defined in objects.c and stream.c. */
extern const struct transport object_transport, stream_transport;

/* Fetches and checks the index of each file that moves. */
int objects_read_indexes(struct session *session, struct error *err);

/* Fetches the names of the chunks that an encrypted index uses. They stay valid until the session
 * next reads an object. */
int objects_read_references(struct session *session, struct sha256 index,
                            struct references *references, struct error *err);

/* Removes the manifest and the private objects that a send may have left, as far as it can. */
void objects_withdraw(struct session *session);
