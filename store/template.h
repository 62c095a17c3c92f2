/* Templates on disk. docs/formats.md describes a template's folder.
 *
 * A folder is replaced whole, by one rename, and no file in it is ever rewritten. So readers take
 * no lock, and whoever has opened its files keeps them. */
#pragma once

#include "base/socket.h"
#include "snapshot/cpu_level.h"
#include "store/spec.h"

#define DEFAULT_TEMPLATE "base"
#define BUILDER_TEMPLATE "dayfly-builder" /* its sandboxes build Dockerfiles */
/* A template that a create has built for an image is named with this, the image's last name, a dash
 * and 16 hex digits. */
#define IMAGE_TEMPLATE_PREFIX "image-"
#define TEMPLATE_VERSION 1
#define TEMPLATE_NAME_MAX HOME_NAME_MAX

#define TEMPLATE_MANIFEST "template.json"
#define TEMPLATE_KERNEL "kernel"
#define TEMPLATE_BZIMAGE "bzImage" /* the kernel as Debian ships it; not needed to boot */
#define TEMPLATE_MODULES "modules.cpio"
#define TEMPLATE_MODULE_TREE "modules.tree" /* a template of release 0.1 lacks it */
#define TEMPLATE_ROOT_DISK "root.ext4"
#define TEMPLATE_FILES "files"
#define TEMPLATE_FOREIGN "foreign" /* exists if the template came from another host */
#define TEMPLATE_BAKE "bake"
#define TEMPLATE_BAKE_DRAFT "bake.new"
#define TEMPLATE_SIZES "sizes" /* see sizes.h */

/* An open template. Its pointers borrow from `manifest`, and are NULL for keys that the recipe left
 * out. */
struct template
{
    struct sandbox_spec spec; /* the spec of its sandboxes, without labels */
    int folder, root_disk;
    int size_folder; /* has the root disk and the bake if sizes_open has changed the size; or -1 */
    json_t *manifest;
    uint64_t version, built;
    uint64_t fetched; /* when its oldest packages were downloaded, possibly for another template */
    unsigned cpu_level;
    json_t *packages; /* NULL if the disk is not from Debian's packages */
    json_t *files;    /* pairs: a path under TEMPLATE_FILES, and its place in the guest */
    json_t *environment, *setup, *warm;
    json_t *setup_egress; /* the policy while `setup` runs */
    const char *start, *ready;
    const char *user, *cwd; /* the recipe's, or else the image's */
    bool bake_start;
};

#define TEMPLATE_INIT                                    \
    {                                                    \
        .folder = -1, .root_disk = -1, .size_folder = -1 \
    }

int template_check_name(const char *name, struct error *err);

/* True if the name is one that a create gives to the template of an image. */
bool template_name_is_of_image(const char *name);

/* Opens the template `name` from `folder`, which is either that name or a draft's. Fails with
 * ENOENT if the folder does not exist. */
int template_open(struct template *template, int store, const char *folder, const char *name,
                  struct error *err);

/* Checks the name, and opens the template that has it. */
int template_find(struct template *template, const char *name, struct error *err);

void template_close(struct template *template);

/* Returns the folder that has the template's bake. */
int template_bake_parent(const struct template *template);

/* True if each new sandbox runs `start` and `ready` itself, instead of the bake running them. */
bool template_defers_start(const struct template *template);

/* True if the template came from another host, so its manifest is not trusted to describe its
 * files. */
bool template_is_foreign(const struct template *template);

int template_open_file(const struct template *template, const char *file, struct error *err);

/* Replaces the folder `name` with the folder `draft`, durably, and removes the old one. */
int store_publish(int dir, const char *draft, const char *name, struct error *err);
