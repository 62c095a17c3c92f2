/* Completes a fork's memory layer while the children already run. See snapshot/deferred.h.
 *
 * The writer is the task of the parent's capture. It has one end of a SOCK_SEQPACKET pair, and the
 * keepers of the parent and the children share the other. A byte with a descriptor gives the writer
 * a connection to a child's VMM, and a byte alone tells it to hurry. When the layer is complete,
 * the writer sends one byte, which the keepers only peek at. No VMM ever holds the shared socket.
 */
#pragma once

#include "snapshot/deferred.h"

/* Writes all the pieces, and serves the children's requests in the meantime. */
int layer_writer_run(struct deferred_layer *deferred, int socket, struct error *err);

/* The remaining functions take the keepers' end of the socket. */

/* Returns a new connection for a VMM, or -1 if the writer has finished or failed. */
int layer_writer_connect(int writer);

/* Tells the writer that someone is waiting for the whole layer. */
void layer_writer_hurry(int writer);

/* Waits until the layer is complete. Fails if it never will be. */
int layer_writer_await(int writer, struct error *err);
