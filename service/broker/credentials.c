/* The first API key and the signing secret, which the service makes when it first starts. */
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/log.h"
#include "base/spawn.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "service/broker/broker.h"
#include "service/broker/settings.h"
#include "store/home.h"
#include "store/keys.h"

#define SECRET_FILE "secret.1"

/* Reads /etc/passwd directly, because a static program cannot use the name service (NSS). */
static int become_sudo_user(char home[PATH_MAX], struct error *err)
{
    FILE *users = fopen("/etc/passwd", "re");
    const struct passwd *user = NULL;
    uint64_t uid;

    while (users && (user = fgetpwent(users)) &&
           !(text_to_number(getenv("SUDO_UID"), UINT32_MAX, &uid) && user->pw_uid == uid))
        continue;
    if (users)
        fclose(users);
    if (!user)
        return error_set(err, ENOENT, "the user who ran sudo is not in /etc/passwd");
    text_copy(home, PATH_MAX, user->pw_dir);
    return confine_user(user->pw_uid, user->pw_gid, err);
}

/* This runs in a child process that drops privileges, because root must not follow a user's
 * symbolic links. */
static int save_for_clients(const char *url, const char *key, struct error *err)
{
    AUTO_JSON *client = json_pack("{si ss ss}", "version", 1, "url", url, "key", key);
    AUTO_FREE char *text = json_dumps(client, JSON_INDENT(2));
    const char *chosen = getenv("XDG_CONFIG_HOME");
    char path[PATH_MAX];

    text_copy(path, sizeof path, getenv("HOME") ?: "");
    if (getenv("SUDO_UID"))
        TRY(become_sudo_user(path, err));
    if (chosen && chosen[0])
        text_format(path, sizeof path, "%s/dayfly", chosen);
    else if (!path[0] || !text_append(path, sizeof path, "/.config/dayfly"))
        return error_set(err, ENOENT, "HOME is not set");

    AUTO_CLOSE int folder = folder_make(AT_FDCWD, path, 0700, err);
    TRY(folder);
    if (!text || folder_has(folder, "client.json"))
        return error_set(err, EEXIST, "%s/client.json is there already", path);
    TRY(file_replace(folder, "client.json", text, strlen(text), err));
    log_info("the SDKs find the key in %s/client.json", path);
    return 0;
}

int credentials_make_first_key(const char *url, struct error *err)
{
    struct key key = {.name = "default", KEY_DEFAULTS};
    char text[KEY_TEXT_SIZE];

    if (keys_were_made())
        return 0;
    TRY(keys_create(&key, text, err));
    /* Do not print the key into systemd's journal, which more users can read than root's files. */
    printf("API key: %s\n", getenv("JOURNAL_STREAM") ? "see ~/.config/dayfly/client.json" : text);
    fflush(stdout);

    pid_t pid = fork();
    if (pid == 0) {
        if (save_for_clients(url, text, err) < 0)
            log_warning("the key is not saved for the SDKs, so set DAYFLY_API_KEY: %s",
                        err->message);
        _exit(EXIT_SUCCESS);
    }
    if (pid > 0)
        spawn_reap(pid);
    explicit_bzero(text, sizeof text);
    return 0;
}

int credentials_load_secret(struct error *err)
{
    uint8_t *secret = settings.secret;
    AUTO(blob_free) struct blob stored = {0};
    AUTO_CLOSE int home = home_open(HOME_SERVICE, err);

    TRY(home);
    if (file_read(home, SECRET_FILE, SECRET_SIZE, &stored, err) == 0 &&
        stored.size == SECRET_SIZE) {
        memcpy(secret, stored.data, SECRET_SIZE);
        return 0;
    }
    if (io_random(secret, SECRET_SIZE) < 0)
        return error_errno(err, "cannot make a secret");
    return file_replace(home, SECRET_FILE, secret, SECRET_SIZE, err);
}
