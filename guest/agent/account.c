#include "guest/agent/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define LINE_SIZE (8 * KIB)
#define ID_MAX (UINT32_MAX - 1)

static const struct account root = {0, {0}, 1, "root", "/root"};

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

static bool find_group(const char *name, uint64_t *gid)
{
    if (text_to_number(name, ID_MAX, gid))
        return true;

    AUTO(close_stream) FILE *file = fopen("/etc/group", "re");
    struct group entry, *found;
    char line[LINE_SIZE];

    while (file && fgetgrent_r(file, &entry, line, sizeof line, &found) == 0) {
        *gid = entry.gr_gid;
        if (strcmp(entry.gr_name, name) == 0)
            return true;
    }
    return false;
}

void account_name_group(gid_t gid, char name[LOGIN_NAME_MAX])
{
    AUTO(close_stream) FILE *file = fopen("/etc/group", "re");
    struct group entry, *found;
    char line[LINE_SIZE];

    while (file && fgetgrent_r(file, &entry, line, sizeof line, &found) == 0) {
        if (entry.gr_gid == gid && text_copy(name, LOGIN_NAME_MAX, entry.gr_name))
            return;
    }
    text_format(name, LOGIN_NAME_MAX, "%u", gid);
}

void account_find_uid(struct account *account, uid_t uid)
{
    if (find_user(account, NULL, &(uint64_t){uid}))
        return;
    *account = uid == 0 ? root : (struct account){uid, {uid}, 1, .home = "/"};
    if (uid != 0)
        text_format(account->name, sizeof account->name, "%u", uid);
}

int account_find(struct account *account, const char *user, struct error *err)
{
    const char *group = strchr(user, ':');
    char name[LOGIN_NAME_MAX];
    uint64_t id;

    if (!user[0]) {
        *account = root;
        return 0;
    }
    text_format(name, sizeof name, "%.*s", (int)strcspn(user, ":"), user);
    if (text_to_number(name, ID_MAX, &id))
        account_find_uid(account, (uid_t)id);
    else if (strcmp(name, root.name) == 0)
        account_find_uid(account, 0);
    else if (!find_user(account, name, NULL))
        return error_set(err, ENOENT, "the guest has no user \"%s\"", name);

    if (!group || !group[1])
        add_groups(account);
    else if (find_group(group + 1, &id))
        account->groups[0] = (gid_t)id;
    else
        return error_set(err, ENOENT, "the guest has no group \"%s\"", group + 1);
    return 0;
}
