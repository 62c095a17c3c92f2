#include "sandbox/old_agent.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "guest/agent/boot.h"
#include "guest/destination.h"
#include "sandbox/agent.h"

#define TOO_LONG "the guest's path is too long"

/* The scripts' path arguments are absolute, so none can be mistaken for an option. */
static const char read_link[] = "exec readlink -n \"$1\"";
static const char find_tools[] =
    "for tool in stat chown chmod mv; do command -v $tool || exit; done";

/* Only GNU's cp copies extended attributes. The chown then drops the file's capabilities. */
static const char replace_file[] =
    "cp --attributes-only --preserve=mode,xattr \"$2\" \"$1\" 2>/dev/null\n"
    "chown \"$(stat -c %u:%g \"$2\")\" \"$1\" && chmod \"$3\" \"$1\" && mv -f \"$1\" \"$2\"";

static const char note_owners[] =
    "[ -d \"$2\" ] && find -H \"$2\" -xdev -type f ! \\( -uid 0 -gid 0 \\) "
    "-fprintf \"$1\" '%U:%G %p\\0'";
static const char restore_owners[] =
    "exec 3<\"$1\" && rm \"$1\" || exit\n"
    "for owner in $(cut -z -d' ' -f1 /dev/fd/3 | sort -zu | tr '\\0' ' '); do\n"
    "    grep -az \"^$owner \" /dev/fd/3 | cut -z -d' ' -f2- |\n"
    "        xargs -0 chown -fh --from=0:0 \"$owner\"\n"
    "done";

struct text {
    char data[PATH_MAX];
};

int old_agent_refuse(const char *what)
{
    error_record(last_error(), ENOTSUP, "%s needs a newer agent than this sandbox has", what);
    return error_hint(last_error(), "it comes from an old snapshot; start one from a template");
}

static int gather(void *output, const void *data, size_t size)
{
    struct text *text = output;

    text_append(text->data, sizeof text->data, "%.*s", (int)size, (const char *)data);
    return 0;
}

/* Returns the script's exit status, which is 127 in a guest with no shell. */
static int run(dayfly_sandbox *sandbox, const char *script, const char *const arguments[3],
               struct text *output)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    struct dayfly_exec_options options = {
        sizeof options,
        .argv = (const char *[]){"sh", "-c", script, "sh", arguments[0], arguments[1], arguments[2],
                                 NULL},
        .env = (const char *[]){"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL=C", NULL},
        .timeout_ms = AGENT_LONG_TIMEOUT_MS,
        .on_stdout = gather,
        .on_stderr = gather,
        .context = output,
    };

    output->data[0] = '\0';
    return dayfly_exec(sandbox, &options, &result) < 0 ? -1 : result.status;
}

static int keep_mode(void *mode, const struct dayfly_entry *entry)
{
    *(uint32_t *)mode = entry->mode;
    return 0;
}

/* Sets `*mode` to 0 if the path does not exist, or if a parent is not a directory, which the write
 * will report. */
static int find_mode(dayfly_sandbox *sandbox, const char *path, uint32_t *mode)
{
    *mode = 0;
    if (dayfly_stat(sandbox, path, keep_mode, mode) == 0)
        return 0;

    int code = last_error()->code;
    return code == ENOENT || code == ENOTDIR ? 0 : -1;
}

/* Replaces the last component of the absolute `path` with `name`, or the whole path if `name` is
 * absolute. */
static int replace_name(struct text *path, const char *name)
{
    char *start = name[0] == '/' ? path->data : strrchr(path->data, '/') + 1;

    if (!text_copy(start, sizeof path->data - (size_t)(start - path->data), name))
        return error_set(last_error(), ENAMETOOLONG, TOO_LONG);
    return 0;
}

static int name_scratch_file(struct text *beside)
{
    char name[32];
    uint64_t nonce;

    if (io_random(&nonce, sizeof nonce) < 0)
        return error_errno(last_error(), "cannot name a temporary file");
    text_format(name, sizeof name, ".dayfly-%016" PRIx64, nonce);
    return replace_name(beside, name);
}

/* Finds the absolute path of the file or tree to write. The trailing slash makes the guest follow a
 * symbolic link. */
static int find_top(const struct old_write *write, struct text *top)
{
    const char *start = write->path[0] == '/' ? "" : WORKSPACE "/";
    uint32_t mode;

    if (!text_format(top->data, sizeof top->data, "%s%s/", start, write->path))
        return error_set(last_error(), ENAMETOOLONG, TOO_LONG);
    if (find_mode(write->sandbox, top->data, &mode) < 0 && last_error()->code != ELOOP)
        return -1;
    if (S_ISDIR(mode))
        return replace_name(top, write->name);
    top->data[strlen(top->data) - 1] = '\0';
    return 0;
}

static int follow_links(const struct old_write *write, struct text *path, uint32_t *mode)
{
    struct text target;

    for (unsigned followed = 0;; followed++) {
        TRY(find_mode(write->sandbox, path->data, mode));
        if (!S_ISLNK(*mode))
            return 0;
        if (followed == LINK_CHAIN_MAX)
            return error_set(last_error(), ELOOP,
                             "cannot write %s: its symbolic links form a loop, or are more than %d",
                             write->path, LINK_CHAIN_MAX);

        int status = run(write->sandbox, read_link, (const char *[3]){path->data}, &target);
        TRY(status);
        if (status != 0)
            return old_agent_refuse("writing through a link, in a guest without sh and readlink,");
        TRY(replace_name(path, target.data));
    }
}

/* Writes the new contents to a temporary file beside the old one, copies the attributes, and
 * renames it into place. */
static int replace(const struct old_write *write, const struct text *path, uint32_t mode)
{
    struct text draft = *path, output;
    char octal[8];

    text_format(octal, sizeof octal, "%o", mode);
    TRY(name_scratch_file(&draft));
    TRY(write->put(write->context, draft.data, S_IRUSR | S_IWUSR));

    int status =
        run(write->sandbox, replace_file, (const char *[]){draft.data, path->data, octal}, &output);
    if (status <= 0)
        return status;
    dayfly_remove(write->sandbox, draft.data, 0);
    return error_set(last_error(), EIO, "cannot replace %s: %s", write->path, output.data);
}

int old_agent_write_file(const struct old_write *write)
{
    struct text path, output;
    uint32_t old;

    TRY(find_top(write, &path));
    TRY(follow_links(write, &path, &old));
    if (old && !S_ISREG(old))
        return error_set(last_error(), EEXIST, "cannot replace %s: it is not a file", write->path);
    if (!old)
        return write->put(write->context, path.data, write->mode);

    uint32_t mode = write->keeps_mode ? old & ALLPERMS : write->mode;
    int status = run(write->sandbox, find_tools, (const char *[3]){0}, &output);
    TRY(status);
    return status == 0 ? replace(write, &path, mode) : write->put(write->context, path.data, mode);
}

/* Restores the owners even if the copy fails, because some files may have been replaced by then. */
int old_agent_write_tree(const struct old_write *write)
{
    struct text top, output, list = {"/run/"};

    TRY(find_top(write, &top));
    TRY(name_scratch_file(&list));
    TRY(run(write->sandbox, note_owners, (const char *[3]){list.data, top.data}, &output));

    int result = write->put(write->context, write->path, 0);
    struct error cause = *last_error();
    int status = run(write->sandbox, restore_owners, (const char *[3]){list.data}, &output);
    if (result < 0)
        *last_error() = cause;
    return result < 0 || status < 0 ? -1 : 0;
}
