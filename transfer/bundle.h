/* A bundle is a snapshot or a template on its way between hosts. Its manifest, in a store or a
 * stream, lists its files. See docs/formats.md. Whoever wrote the manifest is not trusted. */
#pragma once

#include "base/json.h"
#include "store/home.h"
#include "store/snapshot.h"

#define BUNDLE_VERSION 1
#define BUNDLE_SIZE_MAX (24 * KIB) /* the size limit of a manifest */
#define BUNDLE_FILES_MAX (2 + 2 * SNAPSHOT_STACK_MAX)
#define BUNDLE_FILE_SIZE_MAX (1025 * GIB) /* the largest image plus a layer's index */
#define BUNDLE_TREE "files.tree"          /* a template's folder of files, packed into one */

enum bundle_kind {
    BUNDLE_SNAPSHOT,
    BUNDLE_TEMPLATE,
};

extern const char *const bundle_kinds[];
/* The names of the files that a template may have. The list ends with NULL. */
extern const char *const bundle_template_files[];

/* Identifies a file's content, on whichever host the file is. */
struct contents {
    char index[65]; /* the SHA-256 of its index of chunks; empty until that is known */
    uint64_t pages; /* the number of pages that are not all zeros */
};

struct bundle_file {
    char name[16];
    uint64_t size;
    struct contents contents;
    /* The file's objects are stored separately, so that no other bundle comes to depend on them. */
    bool private;
    /* In an encrypted bundle, this file is not encrypted, because the store already had it in the
     * clear. In a request to push, it says that the file may stay in the clear. */
    bool plain;
};

struct bundle {
    unsigned kind;
    char name[HOME_NAME_MAX + 1];
    char template_name[HOME_NAME_MAX + 1];
    size_t count;
    struct bundle_file files[BUNDLE_FILES_MAX];
};

json_t *bundle_describe(const struct bundle *bundle);

/* Reads a manifest. It checks that each file has a name that a snapshot or a template can have, and
 * that no name comes twice. */
int bundle_read(struct bundle *bundle, json_t *manifest, struct error *err);

/* Reads a manifest like bundle_read, and also requires every file to have an index. */
int bundle_read_whole(struct bundle *bundle, json_t *manifest, struct error *err);

/* Parses the text of a manifest, and reads it with bundle_read_whole. Fails with EBADMSG. */
int bundle_parse(struct bundle *bundle, const void *text, size_t size, struct error *err);

/* Turns `err` into an EBADMSG error which says that the manifest is refused, and returns -1. */
int bundle_refuse(struct error *err);

/* Once a file has been sent or received, its digest and page count are cached in an extended
 * attribute. */
bool contents_recall(int fd, struct contents *contents);
void contents_remember(int fd, const struct contents *contents);
