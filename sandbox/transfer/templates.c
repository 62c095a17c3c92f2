/* Sending templates, with their bakes, to other hosts, and receiving them. */

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/text.h"
#include "guest/tree.h"
#include "sandbox/template/lock.h"
#include "sandbox/transfer/download.h"
#include "sandbox/transfer/kinds.h"
#include "store/bake.h"
#include "store/nameless.h"

#define TREE_BUDGET (64 * GIB)
#define SOURCE_LENGTH_MAX KIB

struct tree_path {
    char text[64];
};

static struct tree_path tree_in(int folder)
{
    struct tree_path path;

    text_format(path.text, sizeof path.text, "/proc/thread-self/fd/%d/" TEMPLATE_FILES, folder);
    return path;
}

static int add_tree(struct upload *upload, const struct template *template, struct error *err)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;

    if (!folder_has(template->folder, TEMPLATE_FILES))
        return 0;

    int file = nameless_make(template->folder, err);
    TRY(file);
    TRY(channel_open(&channel, file, FRAME_MAX, err));
    TRY(tree_send(&channel, tree_in(template->folder).text, err));
    return upload_add(upload, BUNDLE_TREE, channel.fd, err);
}

/* The lock keeps the bake from changing while its files are opened. */
static int pack(struct upload *upload, const char *name, const struct progress *progress,
                struct error *err)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;
    AUTO(template_close) struct template template = TEMPLATE_INIT;

    TRY(template_lock(&lock, name, progress, err));
    TRY(template_open(&template, lock.store, name, name, err));
    upload_begin(upload, BUNDLE_TEMPLATE, name, name);
    for (const char *const *file = bundle_template_files; *file; file++) {
        AUTO_CLOSE int fd = template_open_file(&template, *file, err);

        if (fd >= 0)
            TRY(upload_add(upload, *file, fd, err));
        else if (err->code != ENOENT)
            return -1;
    }
    return add_tree(upload, &template, err);
}

static int unpack_tree(int draft, struct error *err)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    int file = openat(draft, BUNDLE_TREE, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot open " BUNDLE_TREE);
    TRY(channel_open(&channel, file, FRAME_MAX, err));
    if (tree_receive(&channel, tree_in(draft).text, TEMPLATE_FILES, TREE_BUDGET, err) == 0)
        return folder_remove(draft, BUNDLE_TREE, err);
    return err->code == ECONNRESET ? error_set(err, EBADMSG, BUNDLE_TREE " is cut short")
                                   : error_wrap(err, BUNDLE_TREE);
}

/* A bake reads these files as root and copies them into its guest, so each must be inside the
 * template. Its name must also be short enough to append to the directory's path. */
static int check_sources(const struct template *template, struct error *err)
{
    struct open_how how = {O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int files = folder_open(template->folder, TEMPLATE_FILES);

    for (size_t i = 0; i < json_array_size(template->files); i += 2) {
        const char *source = json_string_value(json_array_get(template->files, i));
        AUTO_CLOSE int fd = (int)syscall(SYS_openat2, files, source, &how, sizeof how);

        if (fd < 0 || strlen(source) > SOURCE_LENGTH_MAX)
            return error_set(err, EINVAL, "its file \"%.64s\" is not inside it", source);
    }
    return 0;
}

static int check_files(struct template *template, const struct template_lock *lock,
                       struct error *err)
{
    TRY(template_open(template, lock->store, lock->draft, lock->name, err));
    TRY(unpack_tree(template->folder, err));
    TRY(check_sources(template, err));

    AUTO_CLOSE int kernel = template_open_file(template, TEMPLATE_KERNEL, err);
    return kernel < 0 ? -1 : 0;
}

static int fill_draft(const struct bundle *bundle, struct transfer_client *client,
                      const struct template_lock *lock, struct error *err)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    AUTO(fd_list_close) struct fd_list baked = {0};
    AUTO_CLOSE int draft = folder_make(lock->store, lock->draft, 0700, err);
    TRY(draft);
    AUTO_CLOSE int bake = folder_make(draft, TEMPLATE_BAKE, 0700, err);
    TRY(bake);

    /* The template that is being replaced is the best seed, whatever name the bundle was pushed
     * under. */
    struct bundle renamed = *bundle;
    if (folder_has(lock->store, lock->name))
        text_copy(renamed.template_name, sizeof renamed.template_name, lock->name);
    TRY(download_fill(&renamed, client, draft, err));
    unlinkat(draft, TEMPLATE_BAKE, AT_REMOVEDIR);
    if (check_files(&template, lock, err) < 0)
        return download_refuse(err);
    if (bake_open(&template, &baked, err) < 0)
        progress_say(
            &client->progress,
            "template \"%s\" has no bake for this build and CPU, so its first use bakes it",
            lock->name);
    return file_replace(draft, TEMPLATE_FOREIGN, "", 0, err);
}

static int receive(const struct bundle *bundle, struct transfer_client *client, const char *name,
                   struct error *err)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;

    TRY(template_lock(&lock, name, &client->progress, err));
    return template_finish_draft(&lock, fill_draft(bundle, client, &lock, err), err);
}

const struct kind kind_of_templates = {BUNDLE_TEMPLATE, pack, receive};

/* template.json has the time of the build, so it tells builds apart. The bake is left out of the
 * comparison, since a host may have had to make its own. */
static int is_same_build(const struct template *template, const struct bundle *bundle,
                         struct transfer_client *client, struct error *err)
{
    AUTO_CLOSE int fd = template_open_file(template, TEMPLATE_MANIFEST, err);

    TRY(fd);

    AUTO_JSON *answer =
        transfer_ask(client, json_pack("{ss}", "op", "digest"), &(struct fd_list){{fd}, 1}, err);
    if (!answer)
        return -1;

    const char *ours = json_get_string(answer, "index") ?: "";
    for (size_t i = 0; i < bundle->count; i++) {
        if (strcmp(bundle->files[i].name, TEMPLATE_MANIFEST) == 0)
            return strcmp(bundle->files[i].contents.index, ours) == 0;
    }
    return 0;
}

/* Reads the store's manifest into `bundle`. Returns 1 if it should replace this host's template,
 * and 0 if it should not, or if the store has nothing or a snapshot at that URL. */
static int is_superseded(const char *name, struct bundle *bundle, struct transfer_client *client,
                         struct error *err)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;

    bundle->kind = BUNDLE_TEMPLATE;
    if (download_open(bundle, BUNDLE_TEMPLATE, client, err) < 0)
        return err->code == ENOENT || bundle->kind != BUNDLE_TEMPLATE ? 0 : -1;

    AUTO_CLOSE int store = home_find(HOME_TEMPLATES);
    if (!folder_has(store, name))
        return 1;
    TRY(template_open(&template, store, name, name, err));

    int same = is_same_build(&template, bundle, client, err);
    if (same != 0)
        return same < 0 ? -1 : 0;
    if (template_is_foreign(&template))
        return 1;

    AUTO_JSON *answer = transfer_ask(client, json_pack("{ss}", "op", "date"), NULL, err);
    return answer ? json_get_integer(answer, "written") > (json_int_t) template.built : -1;
}

static int configure_for(struct transfer_client *client, const char *url, const char *name,
                         const struct dayfly_transfer_options *options, struct error *err)
{
    TRY(template_check_name(name, err));
    TRY(transfer_configure(client, options, err));
    return location_parse(&client->location, url, NULL, err);
}

int dayfly_template_is_stale(const char *url, const char *name,
                             const struct dayfly_transfer_options *options)
{
    AUTO(transfer_close) struct transfer_client client = TRANSFER_CLIENT_INIT;
    struct error *err = last_error();
    struct bundle bundle;

    TRY(configure_for(&client, url, name, options, err));
    client.fails_fast = true;
    return is_superseded(name, &bundle, &client, err);
}

int dayfly_template_pull_if_stale(const char *url, const char *name,
                                  const struct dayfly_transfer_options *options)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;
    AUTO(transfer_close) struct transfer_client client = TRANSFER_CLIENT_INIT;
    struct error *err = last_error();
    struct bundle bundle;

    TRY(configure_for(&client, url, name, options, err));
    TRY(template_lock(&lock, name, &client.progress, err));

    int result = is_superseded(name, &bundle, &client, err);
    if (result > 0)
        result = template_finish_draft(&lock, fill_draft(&bundle, &client, &lock, err), err);
    return result < 0 ? error_wrap(err, "cannot pull %s", url) : 0;
}
