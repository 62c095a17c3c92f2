/* Follows what a guest sends on one connection. If that is plain HTTP, it finds where each request
 * starts, and lets none pass before its host has been judged. Any other protocol passes as it is.
 */
#pragma once

#include <http_parser.h>
#include <stdbool.h>

#include "base/macros.h"

/* The longest line in a chunked body: a chunk's size with its extensions, or a trailer. */
#define CHUNK_LINE_MAX (8 * KIB)
/* Once more requests than this have waited for their responses, no upgrade is honoured. */
#define UNANSWERED_MAX 64

struct requests;

/* A judge's answer while it cannot tell yet. It is asked again at the next requests_pass. */
extern const char requests_undecided[];

/* Returns why a request for that host is denied, or NULL. The name is empty if it has none. */
typedef const char *requests_judge_fn(struct requests *requests, const char *name);

struct requests {
    requests_judge_fn *judge;
    enum part {
        PART_START,
        PART_HEAD,
        PART_BODY,
        PART_CHUNK_SIZE,
        PART_CHUNK,
        PART_CHUNK_END,
        PART_TRAILER,
        PART_UPGRADING,  /* until the server has taken or declined the offer */
        PART_FIRST_LINE, /* of another protocol */
        PART_OPAQUE,
    } part;
    uint64_t left; /* of a body or a chunk */
    const char *denial;

    struct {
        uint64_t length;
        size_t matched; /* bytes of "HTTP/", which only a version has followed so far */
        bool differs;   /* from the start of HTTP/2's preface */
    } first_line;

    /* Responses are read only to learn which of them answers an offer to upgrade. */
    http_parser responses;
    unsigned unanswered;
    uint64_t bodiless; /* a bit for each of those that is a HEAD, the oldest lowest */
    bool offered, switched, lost_track;
};

void requests_open(struct requests *requests, requests_judge_fn *judge);

/* Returns how many of the guest's bytes may pass. The others must be given again, with what follows
 * them, and also after each requests_hear. `*denial` says why the connection must end, or is NULL.
 * It renames an Upgrade field that would lead to requests which it could not read. */
size_t requests_pass(struct requests *requests, uint8_t *data, size_t size, bool ended,
                     const char **denial);

/* Takes the server's next bytes. */
void requests_hear(struct requests *requests, const uint8_t *data, size_t size, bool ended);
