/* Sets the owner, mode and extended attributes of the files that a tree's receiver creates. On
 * failure, each function returns -1 and sets errno. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define ATTRIBUTE_PREFIX "user."

struct file_owner {
    uid_t uid;
    gid_t gid;
};

/* The attributes that the caller has asked for. If the struct is zeroed, files get the sender's
 * mode, and no owner is set. */
struct attribute_choices {
    const struct file_owner *owner; /* may be NULL */
    bool keeps_mode;                /* a file that is replaced keeps its old mode */
    bool keeps_owner;               /* a file that is replaced keeps its old owner */
    /* Changes to its extended attributes, as WRITE_ATTRIBUTES describes them; or NULL. */
    const char *const *extended;
};

/* Changes the owner of the new entry `name` in `dir`, unless `owner` is NULL. It does not follow
 * links. */
int attributes_give(int dir, const char *name, const struct file_owner *owner);

/* Sets the attributes of the fully written file `draft`, which is about to become `name` in `dir`.
 * If it replaces a file, it inherits that file's extended attributes, and its owner and mode as far
 * as `choices` allows. */
int attributes_settle(int draft, int dir, const char *name, mode_t mode,
                      const struct attribute_choices *choices);
