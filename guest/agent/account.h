/* The user that a command runs as. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

#define ACCOUNT_GROUPS_MAX 64

struct account {
    uid_t uid;
    gid_t groups[ACCOUNT_GROUPS_MAX]; /* the first is the primary group */
    size_t group_count;
    char name[LOGIN_NAME_MAX];
    char home[256];
};

/* Looks up a uid, without its further groups. If /etc/passwd lacks it, its name is its number. */
void account_find_uid(struct account *account, uid_t uid);

/* Looks up `user`, which is a name in /etc/passwd, a numeric uid, or empty for root. If it ends in
 * ":GROUP", that is the account's only group. */
int account_find(struct account *account, const char *user, struct error *err);

/* Looks up a group's name. If /etc/group lacks it, its name is its number. */
void account_name_group(gid_t gid, char name[LOGIN_NAME_MAX]);
