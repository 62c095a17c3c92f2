/* The owner, mode and extended attributes of what a tree's receiver makes. Each function returns -1
 * with errno set on failure. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct file_owner {
    uid_t uid;
    gid_t gid;
};

/* What the caller has asked for. In a zeroed one, the sender's mode holds and no owner is given. */
struct attribute_choices {
    const struct file_owner *owner; /* or NULL */
    bool keeps_mode;                /* of a file that is replaced */
};

/* Gives the new entry `name` in `dir` to `owner`, unless that is NULL. It follows no link. */
int attributes_give(int dir, const char *name, const struct file_owner *owner);

/* Prepares the file `draft`, whose contents are complete, to become `name` in `dir`. If a file has
 * that name, the draft takes its extended attributes, and whatever `choices` leaves open. */
int attributes_settle(int draft, int dir, const char *name, mode_t mode,
                      const struct attribute_choices *choices);
