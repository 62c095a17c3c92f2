/* A staged build is made of several calls. The first ones upload the parts of its context, the next
 * starts it, and later ones read its log. The parts and the logs are kept in a directory for each
 * key, on the node that was called. */
#pragma once

#include "service/broker/call.h"

#define STAGED_LOG_SUFFIX ".log"

/* Returns the directory of the call's key. */
int staging_open(const struct call *call);

/* Writes a context that has the request's text as its Dockerfile, and each of its parts as
 * PART.tar. This uses the parts up. It is a context_source. */
int staging_write_context(struct call *call, int file, uint64_t size_max);

/* Removes the parts and logs of all keys that have expired. */
void staging_sweep(void);
