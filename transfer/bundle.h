/* A snapshot or a template on its way between hosts: the list of its files, which is the manifest
 * in a store or a stream. See docs/formats.md. Whoever wrote that is not trusted. */
#pragma once

#include "base/json.h"
#include "store/home.h"
#include "store/snapshot.h"

#define BUNDLE_VERSION 1
#define BUNDLE_SIZE_MAX (24 * KIB) /* of the manifest */
#define BUNDLE_FILES_MAX (2 + 2 * SNAPSHOT_STACK_MAX)
#define BUNDLE_FILE_SIZE_MAX (1025 * GIB) /* the largest image, and a layer's index */
#define BUNDLE_TREE "files.tree"          /* a template's folder of files, as one */

enum bundle_kind {
    BUNDLE_SNAPSHOT,
    BUNDLE_TEMPLATE,
};

extern const char *const bundle_kinds[];
/* Those that a template may have, ending with NULL. */
extern const char *const bundle_template_files[];

/* What a file holds, wherever it lies. */
struct contents {
    char index[65]; /* the SHA-256 of its index of chunks; empty until that is known */
    uint64_t pages; /* that are not all zeros */
};

struct bundle_file {
    char name[16];
    uint64_t size;
    struct contents contents;
    bool private; /* its objects lie apart, where no other bundle comes to depend on them */
    /* Of an encrypted bundle: this file is not encrypted, since the store had it so already. To a
     * push it says that the file may stay so. */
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

/* Each name is then one that a snapshot or a template has, and none comes twice. */
int bundle_read(struct bundle *bundle, json_t *manifest, struct error *err);

/* As bundle_read, but the contents of every file must be known. */
int bundle_read_whole(struct bundle *bundle, json_t *manifest, struct error *err);

/* As bundle_read_whole, for the text of a manifest. Fails with EBADMSG. */
int bundle_parse(struct bundle *bundle, const void *text, size_t size, struct error *err);

/* Always -1. Makes the error that of a manifest which is refused, with EBADMSG. */
int bundle_refuse(struct error *err);

/* A file of this host remembers its contents once it has been sent or received. */
bool contents_recall(int fd, struct contents *contents);
void contents_remember(int fd, const struct contents *contents);
