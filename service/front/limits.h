/* The descriptors that the front starts with, and the limits that it sets on clients. */
#pragma once

#include "base/macros.h"

/* The front inherits these descriptors. Its first two arguments are the public URL and the
 * previews' authority, and either may be empty. The third is the closed crossings, in decimal. */
#define FRONT_LISTENER 3
#define FRONT_BROKER 4

/* At this limit, a new client replaces the one that has gone longest without a call in progress. */
#define FRONT_CLIENTS_MAX 2048
#define FRONT_MEMORY_MAX (3 * GIB) /* for all clients; their stacks take a third */
#define JSON_VALUES_MAX 65536
#define HEAD_SIZE_MAX (16 * KIB)
#define HEADERS_MAX 100
#define UPLOAD_SIZE_MAX (64 * GIB)
/* The most that a command's result keeps of stdout, and of stderr: half from the start and half
 * from the end. Streamed output has no limit. */
#define OUTPUT_SIZE_MAX (8 * MIB)
#define ITEMS_SIZE_MAX (32 * MIB) /* of a cell's rich results, unless they are streamed */

#define HEAD_TIMEOUT_MS 75000 /* for a request's whole head, from the end of the last request */
#define SILENCE_MS 60000      /* the longest wait for more of a body, or for room to write */
#define KEEP_ALIVE_MS 15000   /* the silence in a response after which filler is sent */
#define KEEP_STATUS_MS 40000  /* the silence allowed where an early status could hide a failure */
#define TYPING_SILENCE_MS 3600000 /* the longest wait for more of a body that a person types */
