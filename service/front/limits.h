/* What the front is started with, and what it grants a client. */
#pragma once

#include "base/macros.h"

/* Its descriptors. Its arguments are the public URL and the previews' authority, or are empty. */
#define FRONT_LISTENER 3
#define FRONT_BROKER 4

/* One more takes the place of the one that has gone longest with no call under way. */
#define FRONT_CLIENTS_MAX 2048
#define FRONT_MEMORY_MAX (3 * GIB) /* for them all, with a third for stacks */
#define JSON_VALUES_MAX 65536
#define HEAD_SIZE_MAX (16 * KIB)
#define HEADERS_MAX 100
#define UPLOAD_SIZE_MAX (64 * GIB)
#define OUTPUT_SIZE_MAX (8 * MIB) /* of each stream, unless it is streamed; half from each end */

#define HEAD_TIMEOUT_MS 75000 /* for all of it, from the end of the last request */
#define SILENCE_MS 60000      /* in a body, and for room to write */
#define KEEP_ALIVE_MS 15000   /* of silence in a response, before a filler is sent */
#define KEEP_STATUS_MS 40000  /* the same, where beginning could hide a failure's cause */
