#include "store/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "store/home.h"

int sandbox_id_make(struct sandbox_id *id, struct error *err)
{
    uint16_t words[8];

    if (io_random(words, sizeof words) < 0)
        return error_errno(err, "cannot make an id");
    text_format(id->text, sizeof id->text, "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", words[0],
                words[1], words[2], words[3] & 0x0fff, (words[4] & 0x3fff) | 0x8000, words[5],
                words[6], words[7]);
    return 0;
}

bool sandbox_id_is_valid(const char *text)
{
    return strspn(text, "0123456789abcdef-") == SANDBOX_ID_LENGTH && !text[SANDBOX_ID_LENGTH];
}

struct short_id sandbox_id_shorten(const char *id)
{
    struct short_id start;

    text_copy(start.text, sizeof start.text, id);
    return start;
}

/* This retries, because a sweep can remove the folder after it is created and before it is
 * locked. */
int registry_add(int run, const char *id, struct error *err)
{
    for (;;) {
        if (mkdirat(run, id, 0700) < 0)
            return error_errno(err, "cannot make the sandbox's folder");

        AUTO_CLOSE int folder = folder_open(run, id);
        if (folder >= 0 && flock(folder, LOCK_EX) == 0 && folder_has(run, id))
            return fd_take(&folder);
        if (errno != ENOENT) {
            error_record_errno(err, "cannot lock the sandbox's folder");
            unlinkat(run, id, AT_REMOVEDIR);
            return -1;
        }
    }
}

static void add_matches(json_t *found, enum home_folder store, const char *prefix,
                        struct sandbox_id *id)
{
    AUTO_CLOSE int dir = home_find(store);
    AUTO(folder_close) DIR *listing = folder_list(dir, ".");

    for (const char *name; listing && (name = folder_next(listing));) {
        if (strncasecmp(name, prefix, strlen(prefix)) == 0 && sandbox_id_is_valid(name)) {
            text_copy(id->text, sizeof id->text, name);
            json_object_set_new(found, name, json_true());
        }
    }
}

int registry_resolve(const char *prefix, struct sandbox_id *id, struct error *err)
{
    if (!prefix[0])
        return error_set(err, EINVAL, "the sandbox's id is empty");
    if (sandbox_id_is_valid(prefix)) {
        text_copy(id->text, sizeof id->text, prefix);
        return 0;
    }

    AUTO_JSON *matches = json_object();
    add_matches(matches, HOME_RUN, prefix, id);
    add_matches(matches, HOME_PERSISTENT, prefix, id);
    add_matches(matches, HOME_HIBERNATED, prefix, id);

    size_t found = json_object_size(matches);
    if (found == 1)
        return 0;
    if (found == 0)
        error_record(err, ENOENT, "there is no sandbox \"%.64s\"", prefix);
    else
        error_record(err, EINVAL, "%zu sandboxes have an id that starts \"%s\"", found, prefix);
    return error_hint(err, "\"dayfly ls\" lists those that are alive");
}

int draft_folder_open(struct draft_folder *draft, int disks, struct error *err)
{
    draft->disks = disks;
    TRY(sandbox_id_make(&draft->name, err));
    return draft->fd = registry_add(disks, draft->name.text, err);
}

void draft_folder_close(struct draft_folder *draft)
{
    if (draft->name.text[0])
        folder_remove(draft->disks, draft->name.text, &(struct error){0});
    fd_close(&draft->fd);
}

struct berth_name berth_name(const char *id)
{
    struct berth_name name;

    text_format(name.text, sizeof name.text, "dayfly-%s", sandbox_id_shorten(id).text);
    return name;
}
