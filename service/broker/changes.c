/* The calls about diffs, merges, checkpoints and restores. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/utf8.h"
#include "service/broker/overrun.h"
#include "service/broker/placement.h"
#include "service/broker/quota.h"
#include "service/broker/states.h"

/* A refusal names conflicts up to this many bytes. Each byte can take six in JSON. */
#define CONFLICTS_SIZE_MAX (LINK_JSON_MAX / 8)

/* Returns the request's path as the guest has it, for the caller to free, or NULL if it has none.
 */
static char *path_of(const struct call *call)
{
    char *path = call->request.path ? strdup(call->request.path) : NULL;

    if (path)
        utf8_unescape(path);
    return path;
}

/* The copies that read the files count against the key's memory, but not as its sandboxes. */
static int admit_copies(struct call *call, unsigned copies)
{
    TRY(quota_claim(call,
                    (struct amounts){.memory_mib = copies * usage_memory_mib(call->id.text)}));
    return usage_reserve(copies, false);
}

/* Opens the state that the changes of the sandbox `id` count from, and admits that many copies. */
static dayfly_snapshot *open_since(struct call *call, const char *id, unsigned copies)
{
    const struct request *request = &call->request;
    struct state_name name = {request->name ? NULL : id, request->name, request->checkpoint,
                              .is_origin = !request->name && !request->checkpoint};

    if (request->name && request->checkpoint) {
        error_record(last_error(), FAULT_INVALID, "give \"snapshot\" or \"checkpoint\", not both");
        return NULL;
    }

    AUTO_SNAPSHOT *since = call_end_with_caller(call) < 0 ? NULL : state_open(call, name);
    return since && admit_copies(call, copies) == 0 ? snapshot_handle_take(&since) : NULL;
}

static json_t *describe_version(const struct dayfly_file_version *version)
{
    if (!version)
        return json_null();
    return json_pack("{ss so sI sI sI so*}", "type", file_type_name(version->mode), "mode",
                     json_sprintf("%04o", version->mode & ALLPERMS), "size",
                     (json_int_t)version->size, "uid", (json_int_t)version->uid, "gid",
                     (json_int_t)version->gid, "link_target",
                     version->link_target ? utf8_escape(version->link_target) : NULL);
}

static int send_difference(void *call, const struct dayfly_difference *difference)
{
    const char *status = !difference->before ? "added" : difference->after ? "modified" : "deleted";

    return call_send_item(call, json_pack("{ss so so so}", "status", status, "path",
                                          utf8_escape(difference->path), "before",
                                          describe_version(difference->before), "after",
                                          describe_version(difference->after)));
}

int call_diff(struct call *call)
{
    AUTO_FREE char *path = path_of(call);
    AUTO_SNAPSHOT *since = open_since(call, call->id.text, 1);

    return since ? dayfly_diff(call->sandbox, since, path, send_difference, call) : -1;
}

int call_patch(struct call *call)
{
    AUTO_FREE char *path = path_of(call);
    AUTO_SNAPSHOT *since = open_since(call, call->id.text, 1);

    return since ? dayfly_diff_patch(call->sandbox, since, path, call_send_data, call) : -1;
}

struct conflicts {
    json_t *paths;
    size_t size;
};

static int note_conflict(void *context, const struct dayfly_difference *difference)
{
    struct conflicts *conflicts = context;

    conflicts->size += strlen(difference->path) + 1;
    return conflicts->size <= CONFLICTS_SIZE_MAX &&
           json_array_append_new(conflicts->paths, utf8_escape(difference->path)) < 0;
}

/* A fault cannot carry a list, so a refusal for conflicts is the call's result. */
int call_merge(struct call *call)
{
    const char *source = call->request.sandbox_id;
    AUTO_FREE char *path = path_of(call);
    AUTO_JSON *paths = json_array();
    AUTO_SNAPSHOT *from = state_open(call, (struct state_name){source});
    AUTO_SNAPSHOT *since = from ? open_since(call, source, 2) : NULL;

    if (!since)
        return -1;

    int64_t count =
        dayfly_merge(call->sandbox, since, from, path, note_conflict, &(struct conflicts){paths});
    if (count >= 0) {
        call->result = json_pack("{sI}", "changed", (json_int_t)count);
        return 0;
    }
    if (last_error()->code != EEXIST || json_array_size(paths) == 0)
        return -1;
    last_error()->code = FAULT_CONFLICT;
    call->result = fault_describe(last_error());
    return json_object_set(call->result, "conflicts", paths);
}

int call_restore(struct call *call)
{
    const struct request *request = &call->request;
    struct state_name name = {request->checkpoint ? call->id.text : request->sandbox_id,
                              request->name, request->checkpoint};

    if (!!request->name + !!request->sandbox_id + !!request->checkpoint != 1)
        return error_set(last_error(), FAULT_INVALID,
                         "give one of \"snapshot\", \"sandbox\" and \"checkpoint\"");
    TRY(overrun_admit(call, OVERRUN_START));

    AUTO_SNAPSHOT *state = state_open(call, name);
    return state && dayfly_restore(call->sandbox, state) == 0 ? call_inspect(call) : -1;
}

static json_t *describe_checkpoint(const struct dayfly_checkpoint *checkpoint)
{
    return json_pack("{ss so}", "id", checkpoint->id, "created_at",
                     describe_time(checkpoint->taken_ms / 1000));
}

int call_create_checkpoint(struct call *call)
{
    struct dayfly_checkpoint made;
    struct amounts price;

    TRY(quota_price_copy(call, 0, &price));
    TRY(quota_claim(call, price));
    TRY(dayfly_checkpoint_create(call->sandbox, &made));
    quota_charge(call, price);
    call->result = describe_checkpoint(&made);
    return 0;
}

static int send_checkpoint(void *call, const struct dayfly_checkpoint *checkpoint)
{
    return call_send_item(call, describe_checkpoint(checkpoint));
}

int call_list_checkpoints(struct call *call)
{
    return dayfly_checkpoint_list(call->sandbox, send_checkpoint, call);
}

int call_remove_checkpoint(struct call *call)
{
    return dayfly_checkpoint_remove(call->sandbox, call->request.name);
}
