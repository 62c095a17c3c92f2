#include "sandbox/template/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/spawn.h"

json_t *helper_store_path(const char *folder, const char *file)
{
    char store[PATH_MAX];

    home_path(HOME_TEMPLATES, store);
    return json_sprintf("%s%s/%s/%s", store[0] == '/' ? "" : "./", store, folder, file);
}

json_t *helper_path(const char *helper)
{
    char path[PATH_MAX];

    installed_path(helper, path);
    return json_string(path);
}

/* The program holds the template's lock for as long as it lives, and the tether kills it if this
 * process is killed. The shell also reports success through the pipe, because we get no exit status
 * if our caller ignores SIGCHLD or reaps every child. */
int helper_run(const struct template_lock *lock, const struct progress *progress, json_t *command,
               json_t *more, struct error *err)
{
    AUTO_JSON *words = json_pack("[sss]", "/bin/sh", "-c", "\"$0\" \"$@\" && printf '\\n\\0'");
    AUTO_JSON *owned = command;
    struct progress_lines lines = {progress};
    int ends[2];

    json_array_insert_new(owned, 0, helper_path(INSTALLED_HELPER("tether")));
    json_array_extend(owned, more);
    json_array_extend(words, owned);

    AUTO_FREE char **arguments = (char **)json_borrow_strings(words);
    if (!owned || !words || !arguments)
        return error_set(err, EINVAL, "a path is not UTF-8 text");
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start %s", json_string_value(json_array_get(owned, 0)));

    AUTO_CLOSE int output = ends[0];
    pid_t pid = spawn_start(&(struct spawn){arguments, environ, ends[1], lock->fd}, err);
    close(ends[1]);
    TRY(pid);

    char data[4 * KIB];
    bool succeeded = false;
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(output, data, sizeof data))) > 0;) {
        succeeded = data[size - 1] == '\0';
        progress_take(&lines, data, (size_t)size - succeeded);
    }
    if (spawn_reap(pid) != 0 || !succeeded)
        return error_set(err, EIO, "%s", lines.line[0] ? lines.line : "a helper failed in silence");
    return 0;
}

int helper_resize_disk(const struct template_lock *lock, const struct progress *progress,
                       json_t *from, json_t *to, uint64_t mib, struct error *err)
{
    return helper_run(lock, progress,
                      json_pack("[oooo]", helper_path(INSTALLED_HELPER("resize-image")), from, to,
                                json_sprintf("%" PRIu64, mib)),
                      NULL, err);
}
