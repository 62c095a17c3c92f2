#include "store/home.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>

#include "base/text.h"

static const struct {
    const char *standard, *in_home;
} folders[] = {
    [HOME_RUN] = {"/run/dayfly/sandboxes", "run/sandboxes"},
    [HOME_TEMPLATES] = {"/var/lib/dayfly/templates", "templates"},
    [HOME_DISKS] = {"/var/lib/dayfly/disks", "disks"},
    [HOME_SNAPSHOTS] = {"/var/lib/dayfly/snapshots", "snapshots"},
    [HOME_HIBERNATED] = {"/var/lib/dayfly/hibernated", "hibernated"},
    [HOME_PERSISTENT] = {"/var/lib/dayfly/persistent", "persistent"},
    [HOME_ENDED] = {"/var/lib/dayfly/ended", "ended"},
    [HOME_SERVICE] = {"/var/lib/dayfly/service", "service"},
    [HOME_INCOMING] = {"/var/lib/dayfly/incoming", "incoming"},
    [HOME_BERTHS] = {"/run/dayfly/berths", "run/berths"},
    [HOME_HUGE_LAYERS] = {"/run/dayfly/huge-layers", "run/huge-layers"},
    [HOME_BUILD_CACHES] = {"/var/lib/dayfly/build-caches", "build-caches"},
    [HOME_CHECKPOINTS] = {"/var/lib/dayfly/checkpoints", "checkpoints"},
    [HOME_SECRETS] = {"/var/lib/dayfly/secrets", "secrets"},
};

static char prefix[PATH_MAX];

void home_path(enum home_folder folder, char path[PATH_MAX])
{
    const char *home = secure_getenv(HOME_VARIABLE);

    if (home && home[0])
        text_format(path, PATH_MAX, "%s/%s", home, folders[folder].in_home);
    else
        text_copy(path, PATH_MAX, folders[folder].standard);
}

int home_open(enum home_folder folder, struct error *err)
{
    char path[PATH_MAX];

    if (geteuid() != 0) {
        error_record(err, EPERM, "sandboxes and templates need root");
        return error_hint(err, "run it with sudo");
    }
    home_path(folder, path);
    return folder_make(AT_FDCWD, path, 0700, err);
}

int home_open_locked(enum home_folder folder, const char *name, const char *nouns,
                     struct error *err)
{
    AUTO_CLOSE int home = home_open(folder, err);
    TRY(home);
    AUTO_CLOSE int locked = folder_make(home, name, 0700, err);
    TRY(locked);

    if (TEMP_FAILURE_RETRY(flock(locked, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock the %s", nouns);
    return fd_take(&locked);
}

int home_find(enum home_folder folder)
{
    char path[PATH_MAX];

    home_path(folder, path);
    return folder_open(AT_FDCWD, path);
}

int home_find_entry(enum home_folder folder, const char *name)
{
    char path[PATH_MAX];

    home_path(folder, path);
    text_append(path, sizeof path, "/%s", name);
    return folder_open(AT_FDCWD, path);
}

void home_setting(char path[PATH_MAX])
{
    const char *home = secure_getenv(HOME_VARIABLE) ?: "";

    if (!home[0] || home[0] == '/' || !realpath(home, path))
        text_copy(path, PATH_MAX, home);
}

int home_check_name(const char *name, const char *noun, struct error *err)
{
    if (name && text_is_name(name, HOME_NAME_MAX, "._-") && name[0] != '.' && name[0] != '-')
        return 0;
    error_record(err, EINVAL, "\"%.64s\" cannot name a %s", name ? name : "", noun);
    return error_hint(err,
                      "a name has up to %d letters, digits, '.', '_' and '-', and starts with "
                      "neither '.' nor '-'",
                      HOME_NAME_MAX);
}

static int is_shown(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

int home_list(struct home_listing *listing, int store, const char *nouns, struct error *err)
{
    listing->count = scandirat(store, ".", &listing->entries, is_shown, alphasort);
    return listing->count < 0 ? error_errno(err, "cannot list the %s", nouns) : 0;
}

void home_listing_free(struct home_listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
}

/* Finds the installation as the parent of lib/, for the shared library, of bin/, for a program, or
 * of libexec/dayfly/, for a helper. */
static void find_prefix(void)
{
    const char *chosen = secure_getenv("DAYFLY_PREFIX");
    char path[PATH_MAX] = "";
    Dl_info object;

    if (chosen && chosen[0]) {
        text_copy(prefix, sizeof prefix, chosen);
        return;
    }

    bool shared =
        dladdr(prefix, &object) && object.dli_fname && strstr(object.dli_fname, "libdayfly");
    if (shared ? realpath(object.dli_fname, path) != NULL
               : readlink("/proc/self/exe", path, sizeof path - 1) > 0) {
        char *directory = dirname(path);
        bool is_helper = strcmp(strrchr(directory, '/'), "/dayfly") == 0;

        text_copy(prefix, sizeof prefix, dirname(is_helper ? dirname(directory) : directory));
        text_format(path, sizeof path, "%s/" INSTALLED_HELPER("keeper"), prefix);
        if (access(path, X_OK) == 0)
            return;
    }
    text_copy(prefix, sizeof prefix, DAYFLY_PREFIX);
}

void installed_path(const char *name, char path[PATH_MAX])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_prefix);
    text_format(path, PATH_MAX, "%s/%s", prefix, name);
}

int installed_open(const char *name, struct error *err)
{
    char path[PATH_MAX];

    installed_path(name, path);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    error_record_errno(err, "cannot open %s", path);
    return error_hint(err, "install Dayfly, or set DAYFLY_PREFIX to where it is");
}

bool installed_find_recipe(const char *name, char path[PATH_MAX])
{
    installed_path("share/dayfly/templates", path);
    return text_is_name(name, HOME_NAME_MAX, "_-") &&
           text_append(path, PATH_MAX, "/%s.recipe", name) && access(path, F_OK) == 0;
}
