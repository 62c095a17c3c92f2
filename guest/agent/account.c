#include "guest/agent/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define LINE_SIZE (8 * KIB)

static void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

/* The agent reads /etc/passwd and /etc/group directly, because a static program cannot use NSS. */
static bool find_user(struct account *account, const char *name, const uint64_t *uid)
{
    AUTO(close_stream) FILE *file = fopen("/etc/passwd", "re");
    struct passwd entry, *found;
    char line[LINE_SIZE];

    while (file && fgetpwent_r(file, &entry, line, sizeof line, &found) == 0) {
        if (uid ? entry.pw_uid == *uid : strcmp(entry.pw_name, name) == 0) {
            *account = (struct account){entry.pw_uid, {entry.pw_gid}, 1};
            text_copy(account->name, sizeof account->name, entry.pw_name);
            text_copy(account->home, sizeof account->home, entry.pw_dir);
            return true;
        }
    }
    return false;
}

static void add_groups(struct account *account)
{
    AUTO(close_stream) FILE *file = fopen("/etc/group", "re");
    struct group entry, *found;
    char line[LINE_SIZE];

    while (file && fgetgrent_r(file, &entry, line, sizeof line, &found) == 0) {
        for (char **member = entry.gr_mem; *member; member++) {
            if (strcmp(*member, account->name) == 0 && account->group_count < ACCOUNT_GROUPS_MAX)
                account->groups[account->group_count++] = entry.gr_gid;
        }
    }
}

int account_find(struct account *account, const char *user, struct error *err)
{
    uint64_t uid = 0;
    bool numeric = text_to_number(user, UINT32_MAX - 1, &uid);

    if (!user[0]) {
        *account = (struct account){0, {0}, 1, "root", "/root"};
    } else if (find_user(account, user, numeric ? &uid : NULL)) {
        add_groups(account);
    } else if (numeric) {
        *account = (struct account){(uid_t)uid, {(gid_t)uid}, 1, .home = "/"};
        text_copy(account->name, sizeof account->name, user);
    } else {
        return error_set(err, ENOENT, "the guest has no user \"%s\"", user);
    }
    return 0;
}
