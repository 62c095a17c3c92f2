/* A sandbox's changes as a patch in git's format. The host's diff program makes the hunks. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/spawn.h"
#include "base/text.h"
#include "sandbox/bulk.h"
#include "sandbox/changes/comparison.h"
#include "sandbox/changes/held.h"
#include "store/nameless.h"

#define TEXT_SIZE_MAX (8 * MIB)
/* Each line of both files may be printed, after one more byte. */
#define HUNKS_SIZE_MAX (5 * TEXT_SIZE_MAX)
/* The guest chooses what diff reads, so diff gets no privileges, 10 s of CPU time and 1 GiB. */
#define DIFF_SCRIPT                                                                              \
    "exec 4<\"$1\" 5<\"$2\" && ulimit -t 10 && ulimit -v 1048576 && exec setpriv --reuid 65534 " \
    "--regid 65534 --clear-groups --no-new-privs diff --text --unified /dev/fd/4 /dev/fd/5"
#define GIT_FILE 0100644
#define GIT_PROGRAM 0100755

struct patch {
    dayfly_sandbox *before, *after;
    dayfly_data_fn *take;
    void *context;
    struct error *err;
    const char *name; /* of the current file, from the patch's top */
};

/* One version of a file. */
struct side {
    unsigned mode; /* as git has it, or 0 if there is nothing that git would track */
    int text;      /* a file with its contents, which is empty if there are none */
};

static void side_close(struct side *side)
{
    fd_close(&side->text);
}

PRINTF_LIKE(2, 3) static int print(struct patch *patch, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list args;

    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    if (size < 0)
        return error_set(patch->err, ENOMEM, "out of memory");
    return api_check_callback(patch->take(patch->context, text, (size_t)size), patch->err);
}

static char *quoted(const char *prefix, const char *name)
{
    char path[PATH_MAX + 2];

    text_format(path, sizeof path, "%s%s", prefix, name);
    return text_quote(path, " ");
}

static unsigned git_mode(uint32_t mode)
{
    return S_ISLNK(mode) ? S_IFLNK : !S_ISREG(mode) ? 0 : mode & S_IXUSR ? GIT_PROGRAM : GIT_FILE;
}

/* Returns 1 if the version is text, and 0 if not. A file that ends in a hole comes short. */
static int side_read(struct side *side, dayfly_sandbox *guest, const char *path,
                     const struct file_version *version, struct error *err)
{
    AUTO(blob_free) struct blob contents = {0};

    side->mode = git_mode(version->facts.mode);
    TRY(side->text = nameless_make_in_memory(err));
    if (io_pwrite(side->text, version->target, strlen(version->target), 0) < 0)
        return error_errno(err, "cannot hold a file");
    if (!S_ISREG(version->facts.mode))
        return 1;
    if (version->facts.size > TEXT_SIZE_MAX)
        return 0;
    TRY(bulk_receive_from_disk(guest, path, side->text, TEXT_SIZE_MAX));
    TRY(file_read_fd(side->text, TEXT_SIZE_MAX, &contents, err));
    return contents.size >= version->facts.size && !memchr(contents.data, '\0', contents.size);
}

/* Points `*hunks` past diff's two lines of names. It is empty if the texts are equal, and NULL if
 * diff has run out of time. */
static int run_diff(int old, int new, struct blob *output, const char **hunks, struct error *err)
{
    AUTO_CLOSE int printed = nameless_make_in_memory(err);
    char paths[2][48];

    TRY(printed);
    /* diff opens both anew, as another user. */
    if (fchmod(old, 0644) < 0 || fchmod(new, 0644) < 0)
        return error_errno(err, "cannot hand a file to diff");
    text_format(paths[0], sizeof paths[0], "/proc/%d/fd/%d", getpid(), old);
    text_format(paths[1], sizeof paths[1], "/proc/%d/fd/%d", getpid(), new);

    char *arguments[] = {"/bin/sh", "-c", (DIFF_SCRIPT), "sh", paths[0], paths[1], NULL};
    char *environment[] = {"PATH=/usr/bin:/bin", NULL};
    pid_t pid = spawn_start(&(struct spawn){arguments, environment, printed, -1}, err);
    TRY(pid);

    int status = spawn_reap(pid);
    *hunks = NULL;
    if (WIFSIGNALED(status))
        return 0;
    lseek(printed, 0, SEEK_SET);
    TRY(file_read_fd(printed, HUNKS_SIZE_MAX, output, err));

    const char *text = (const char *)output->data, *first = strstr(text, "\n@@ ");
    if (WEXITSTATUS(status) > 1 || (text[0] && !first))
        return error_set(err, EIO, "diff has failed: %.200s", text);
    *hunks = first ? first + 1 : "";
    return 0;
}

/* Git passes over a line that is no part of a change. */
static int print_omission(struct patch *patch, const char *why)
{
    AUTO_FREE char *name = quoted("", patch->name);

    return print(patch, "# Left out, since %s: %s\n", why, name ?: "");
}

static int print_change(struct patch *patch, struct side old, struct side new)
{
    AUTO_FREE char *a = quoted("a/", patch->name);
    AUTO_FREE char *b = quoted("b/", patch->name);
    AUTO(blob_free) struct blob output = {0};
    const char *hunks;

    if (!a || !b)
        return error_set(patch->err, ENOMEM, "out of memory");
    TRY(run_diff(old.text, new.text, &output, &hunks, patch->err));
    if (!hunks)
        return print_omission(patch, "it is too hard to compare");
    if (old.mode == new.mode && !hunks[0])
        return 0;
    TRY(print(patch, "diff --git %s %s\n", a, b));
    if (!old.mode || !new.mode)
        TRY(print(patch, "%s file mode %o\n", old.mode ? "deleted" : "new", old.mode | new.mode));
    else if (old.mode != new.mode)
        TRY(print(patch, "old mode %o\nnew mode %o\n", old.mode, new.mode));
    return hunks[0] ? print(patch, "--- %s\n+++ %s\n%s", old.mode ? a : "/dev/null",
                            new.mode ? b : "/dev/null", hunks)
                    : 0;
}

/* Git refuses a patch that touches a repository's own files. */
static bool is_of_repository(const char *name)
{
    char slashed[PATH_MAX + 2];

    text_format(slashed, sizeof slashed, "/%s/", name);
    return strcasestr(slashed, "/.git/") != NULL;
}

static int print_file(struct patch *patch, const struct difference *difference)
{
    AUTO(side_close) struct side old = {.text = -1};
    AUTO(side_close) struct side new = {.text = -1};
    AUTO(side_close) struct side none = {.text = -1};
    const char *path = difference->path;

    if (is_of_repository(patch->name) ||
        !(git_mode(difference->before.facts.mode) | git_mode(difference->after.facts.mode)))
        return 0;

    int is_text = side_read(&old, patch->before, path, &difference->before, patch->err);
    if (is_text > 0)
        is_text = side_read(&new, patch->after, path, &difference->after, patch->err);
    if (is_text < 0)
        return patch->err->code == ENOENT ? print_omission(patch, "it has just been removed") : -1;
    if (is_text == 0)
        return print_omission(patch, "it is not text");
    if (!old.mode || !new.mode || S_ISLNK(old.mode) == S_ISLNK(new.mode))
        return print_change(patch, old, new);
    TRY(none.text = nameless_make_in_memory(patch->err));
    TRY(print_change(patch, old, none));
    return print_change(patch, none, new);
}

/* A file that is the top itself keeps its own name. */
static const char *name_below(const char *path, const char *top)
{
    return strcmp(path, top) == 0 ? strrchr(path, '/') + 1 : path + strlen(top) + (top[1] != '\0');
}

int dayfly_diff_patch(dayfly_sandbox *sandbox, dayfly_snapshot *since, const char *path,
                      dayfly_data_fn *take, void *context)
{
    AUTO(comparison_free) struct comparison comparison = {0};
    AUTO_LAUNCHED *before = held_start_since(since, sandbox, last_error());
    struct patch patch = {before, sandbox, take, context, last_error()};
    char top[PATH_MAX];

    if (!before || comparison_make_of_path(&comparison, before, sandbox, sandbox, path, top) < 0)
        return -1;
    for (size_t i = 0; i < comparison.count; i++) {
        patch.name = name_below(comparison.each[i]->path, top);
        TRY(comparison.each[i]->is_change ? print_file(&patch, comparison.each[i]) : 0);
    }
    return 0;
}
