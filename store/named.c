#include "store/named.h"

#include <errno.h>

#include "base/text.h"

int named_explain(const char *name, struct error *err)
{
    if (err->code != ENOENT)
        return error_wrap(err, "snapshot \"%s\"", name);
    error_record(err, ENOENT, "there is no snapshot \"%s\"", name);
    return error_hint(err, "\"dayfly snapshot ls\" lists them");
}

int named_open_store(const char *name, struct error *err)
{
    TRY(home_check_name(name, "snapshot", err));
    return home_open(HOME_SNAPSHOTS, err);
}

int named_open(struct snapshot *snapshot, struct manifest *manifest, const char *name,
               enum stored_part part, struct error *err)
{
    AUTO_CLOSE int store = named_open_store(name, err);
    char path[PATH_MAX];

    TRY(store);
    home_path(HOME_SNAPSHOTS, path);
    text_append(path, sizeof path, "/%s", name);

    AUTO_CLOSE int folder = folder_open(store, name);
    if (folder < 0) {
        error_record_errno(err, "cannot open %s", path);
    } else if (manifest_read(manifest, folder, err) < 0) {
        err->code = err->code == ENOENT ? EBADMSG : err->code;
        error_record_context(err, "%s", path);
    } else if (!snapshot || stored_open(snapshot, manifest, folder, path, part, err) == 0) {
        return 0;
    }
    return named_explain(name, err);
}
