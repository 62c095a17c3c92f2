#include "service/broker/own_templates.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "base/io.h"
#include "base/text.h"
#include "service/broker/placement.h"
#include "service/broker/quota.h"
#include "service/broker/storage.h"
#include "store/nameless.h"
#include "store/template.h"

#define PREFIX "key-"
#define PREFIX_LENGTH (sizeof PREFIX + KEY_ID_LENGTH) /* with the id and the dot */
#define OWN_NAME_MAX (HOME_NAME_MAX - PREFIX_LENGTH)
/* The memory of the builder's sandbox, for as long as its template has not been built. */
#define BUILDER_MEMORY_MIB 4096

int own_template_stored_name(const struct key *key, const char *name, struct stored_name *stored)
{
    if (!text_is_name(name, OWN_NAME_MAX, "._-") || name[0] == '.')
        return error_set(
            last_error(), EINVAL,
            "a template's name has 1 to %d letters, digits and \"._-\", and no '.' first",
            (int)OWN_NAME_MAX);
    text_format(stored->text, sizeof stored->text, PREFIX "%s.%s", key->id, name);
    return 0;
}

struct owner own_template_owner(const char *stored)
{
    const char *id = text_after(stored, PREFIX);
    struct owner owner = {0};

    if (id && strspn(id, "0123456789abcdef") == KEY_ID_LENGTH && id[KEY_ID_LENGTH] == '.')
        text_copy(owner.id, sizeof owner.id, id);
    return owner;
}

const char *own_template_shown_name(const char *stored)
{
    return own_template_owner(stored).id[0] ? stored + PREFIX_LENGTH : stored;
}

bool own_templates_is_shared(const char *stored)
{
    return !own_template_owner(stored).id[0] && !template_name_is_of_image(stored);
}

static bool is_stored(enum home_folder store, const char *name)
{
    AUTO_CLOSE int folder = home_find_entry(store, name);

    return folder >= 0;
}

/* A node of a cluster may have missed the template's build. */
static int exists(const char *stored, bool must_be_sure)
{
    if (is_stored(HOME_TEMPLATES, stored))
        return 1;
    return settings.placement->can_fetch_template(stored, must_be_sure);
}

int own_templates_resolve(const struct key *key, const char *asked, struct sandbox_spec *spec)
{
    const char *name = asked ?: DEFAULT_TEMPLATE;
    struct error *err = last_error();
    struct stored_name own;

    if (own_template_stored_name(key, name, &own) == 0 && exists(own.text, false) > 0)
        return templates_resolve(own.text, spec);
    if (!own_templates_is_shared(name))
        return error_set(err, FAULT_NOT_FOUND, "this host has no template \"%s\"", name);
    return templates_resolve(name, spec);
}

/* An admin key must not remove a shared template only because its own could not be looked up. */
int own_templates_find_removable(const struct call *call, struct stored_name *stored)
{
    const char *name = call->request.name;

    TRY(home_check_name(name, "template", last_error()));
    if (!call->from_node && own_template_stored_name(&call->key, name, stored) == 0) {
        int is_own = is_stored(HOME_BUILD_CACHES, stored->text) ? 1 : exists(stored->text, true);

        if (is_own != 0)
            return MIN(is_own, 0);
    }
    if (!call->from_node && !call->key.admin)
        return error_set(
            last_error(), FAULT_FORBIDDEN,
            "this key has no template of that name, and a shared one needs an admin key");
    text_copy(stored->text, sizeof stored->text, name);
    return 0;
}

/* A key's builds take turns, because each may use all the storage that the key has left. */
static int take_turn(const struct call *call, struct error *err)
{
    AUTO_CLOSE int service = home_open(HOME_SERVICE, err);
    TRY(service);
    AUTO_CLOSE int locks = folder_make(service, "builds", 0700, err);
    TRY(locks);
    AUTO_CLOSE int lock = openat(locks, call->key.id, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
        return fd_take(&lock);
    if (errno != EWOULDBLOCK)
        return error_errno(err, "cannot lock the key's builds");
    return error_set(err, FAULT_QUOTA, "this key may run one build at a time, and one is running");
}

/* Claims a sandbox, which is first the builder and then the bake's guest, and finds out how much
 * the key may still store. */
static int claim(struct call *call, struct dayfly_build_options *options)
{
    AUTO(template_close) struct template builder = TEMPLATE_INIT;
    bool is_built = template_find(&builder, BUILDER_TEMPLATE, last_error()) == 0;
    uint64_t memory_mib =
        MAX(options->memory_mib, is_built ? builder.spec.memory_mib : BUILDER_MEMORY_MIB);
    uint64_t used;

    TRY(quota_admit_disk(call, options->disk_mib));
    TRY(quota_count_storage(call, true, &used));
    if (used >= call->key.storage_bytes_max)
        return quota_refuse_storage(&call->key, used, 0);
    options->storage_max = call->key.storage_bytes_max - used;
    TRY(quota_claim(call, (struct amounts){1, memory_mib}));
    return usage_reserve(1, false);
}

int own_templates_refuse_context(uint64_t size_max)
{
    return error_set(last_error(), size_max < CONTEXT_SIZE_MAX ? FAULT_QUOTA : FAULT_TOO_LARGE,
                     "the context may have at most %" PRIu64 " MiB", size_max / MIB);
}

/* The whole context is stored first, because the client reads no progress while it is sending. */
static int receive_context(struct call *call, int file, uint64_t size_max)
{
    struct upload upload = {&call->link};
    const void *data;
    int64_t size;

    while ((size = upload_next_piece(&upload, &data)) > 0) {
        if ((uint64_t)upload.size > size_max)
            return own_templates_refuse_context(size_max);
        if (io_write(file, data, (size_t)size) < 0)
            return error_errno(last_error(), "cannot store the context");
    }
    return size < 0 ? error_set(last_error(), ECANCELED, "the upload broke off")
                    : call_end_with_caller(call);
}

/* The context is always a file here, so the library takes the Dockerfile's name as a path inside
 * it, and never as one on the host. */
int own_templates_build(struct call *call, context_source *source)
{
    struct dayfly_build_options options = call->request.build.options;
    struct error *err = last_error();
    struct stored_name stored;
    char path[64];

    TRY(own_template_stored_name(&call->key, call->request.name, &stored));

    AUTO_CLOSE int turn = take_turn(call, err);
    TRY(turn);
    TRY(claim(call, &options));

    AUTO_CLOSE int disks = home_open(HOME_DISKS, err);
    TRY(disks);
    AUTO_CLOSE int context = nameless_make(disks, err);
    TRY(context);
    TRY(source(call, context, MIN(options.storage_max, CONTEXT_SIZE_MAX)));
    text_format(path, sizeof path, "/proc/self/fd/%d", context);
    options.build_context = path;

    int result = templates_build(call, stored.text, &options);
    struct error failure = *err;
    storage_measure(NULL);
    *err = failure;
    return result;
}

int call_build_image(struct call *call)
{
    return own_templates_build(call, receive_context);
}
