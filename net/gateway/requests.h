/* Inspects what a guest sends on one connection. If that is plain HTTP, this finds where each
 * request starts, and holds the request back until its host has been judged. Any other protocol
 * passes unchanged. */
#pragma once

#include <http_parser.h>
#include <stdbool.h>

#include "base/macros.h"

/* The longest line in a chunked body: a chunk's size with its extensions, or a trailer. */
#define CHUNK_LINE_MAX (8 * KIB)
/* If more requests than this are ever waiting for their responses, the connection can no longer be
 * upgraded. */
#define UNANSWERED_MAX 64

struct head;
struct requests;

/* A judge returns this while it cannot decide yet. The next requests_pass calls it again. */
extern const char requests_undecided[];

/* Returns why a request for the host `name` is denied, or NULL. `name` is empty if the request
 * names no host. */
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
        PART_UPGRADING,  /* waiting for the server to accept or decline an upgrade */
        PART_FIRST_LINE, /* the first line of another protocol */
        PART_OPAQUE,
    } part;
    uint64_t left; /* the bytes that remain of a body or a chunk */
    bool refuses_trailers;
    const char *denial;

    struct {
        uint64_t length;
        size_t matched; /* how much of "HTTP/" was seen, with only a version after it so far */
        bool differs;   /* the line is not the start of HTTP/2's preface */
    } first_line;

    /* Responses are parsed only to find the one that answers an Upgrade request. */
    http_parser responses;
    unsigned unanswered;
    uint64_t bodiless; /* a bit for each unanswered request, set for HEAD; bit 0 is the oldest */
    bool offered, switched, lost_track;
};

void requests_open(struct requests *requests, requests_judge_fn *judge);

/* Returns how many of the guest's bytes may be forwarded. Pass the remaining bytes again when more
 * arrive, and also after each requests_read_response. `*denial` is set to the reason why the
 * connection must end, or to NULL. If an Upgrade field would lead to requests that the gateway
 * cannot read, this renames the field in `data`. */
size_t requests_pass(struct requests *requests, uint8_t *data, size_t size, bool ended,
                     const char **denial);

/* Parses the next bytes that the server has sent. */
void requests_read_response(struct requests *requests, const uint8_t *data, size_t size,
                            bool ended);

/* These are for a caller that reads the heads itself, and need no requests_open. The second works
 * like requests_pass, but stops where the body of `head` ends. `part` is then PART_HEAD. It refuses
 * trailers, which a server may add to the head that was checked. */
void requests_expect_body(struct requests *requests, const struct head *head);
size_t requests_pass_body(struct requests *requests, const uint8_t *data, size_t size, bool ended);
