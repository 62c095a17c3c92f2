/* The calls about templates, and the preparing of those that the operator has named. */
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "jailer/oom.h"
#include "service/broker/own_templates.h"
#include "service/broker/placement.h"
#include "service/broker/quota.h"
#include "service/broker/shared.h"
#include "store/bake.h"
#include "store/sizes.h"

#define STORE_RETRY_SECONDS 10

enum stage {
    STAGE_QUEUED,
    STAGE_BUILDING,
    STAGE_FAILED,
    STAGE_DONE,
};

struct preparation {
    enum stage stage;
    char line[256];
};

/* The state of each template in `settings.prepare`, in shared memory. */
static struct {
    pthread_mutex_t lock;
    struct preparation each[];
} * preparations;

int templates_open(struct error *err)
{
    size_t count = 0;

    while (settings.prepare[count])
        TRY(home_check_name(settings.prepare[count++], "template", err));
    return (preparations =
                shared_create(sizeof *preparations + count * sizeof *preparations->each, err))
               ? 0
               : -1;
}

static void set_stage(size_t number, enum stage stage, const char *line)
{
    LOCKED(&preparations->lock);

    text_copy(preparations->each[number].line, sizeof preparations->each[number].line,
              line + strspn(line, " "));
    text_make_printable(preparations->each[number].line, strlen(preparations->each[number].line));
    preparations->each[number].stage = stage;
}

static struct preparation look_up(const char *name)
{
    LOCKED(&preparations->lock);

    for (size_t i = 0; settings.prepare[i]; i++) {
        if (strcmp(settings.prepare[i], name) == 0)
            return preparations->each[i];
    }
    return (struct preparation){STAGE_DONE};
}

static void note_progress(void *context, const char *line)
{
    size_t number = *(size_t *)context;

    log_info("%s: %s", settings.prepare[number], line);
    set_stage(number, STAGE_BUILDING, line);
}

static int fetch_with_retries(size_t number)
{
    while (settings.placement->fetch_template(settings.prepare[number], note_progress, &number) <
           0) {
        if (last_error()->code != EREMOTEIO)
            return -1;
        note_progress(&number, last_error()->message);
        sleep(STORE_RETRY_SECONDS);
    }
    return 0;
}

/* A build runs programs that can take much memory, and they must not inherit the service's
 * protection from the OOM killer. */
static void drop_oom_protection(void)
{
    oom_set_score(0, OOM_SCORE_USUAL, &(struct error){0});
}

void templates_prepare(void)
{
    drop_oom_protection();
    for (size_t i = 0; settings.prepare[i]; i++) {
        set_stage(i, STAGE_BUILDING, "starting");
        if (fetch_with_retries(i) == 0 &&
            dayfly_template_prepare(settings.prepare[i], note_progress, &i) == 0) {
            log_info("%s: ready", settings.prepare[i]);
            set_stage(i, STAGE_DONE, "");
        } else {
            log_failure(last_error());
            set_stage(i, STAGE_FAILED, last_error()->message);
        }
    }
}

static const char *follow_alias(const char *name)
{
    for (const char *const *alias = settings.aliases; alias && *alias; alias++) {
        const char *rest = text_after(*alias, name);

        if (rest && rest[0] == '=')
            return rest + 1;
    }
    return name;
}

/* Opens the template without building it. A create would build a shipped template on the spot,
 * which takes minutes. */
static int find_built(const char *name, struct sandbox_spec *spec, bool *baked, struct error *err)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    AUTO(fd_list_close) struct fd_list bake = {0};

    TRY(template_find(&template, name, err));
    *spec = template.spec;
    if (baked)
        *baked = bake_open(&template, &bake, err) == 0;
    return 0;
}

static int refuse_unready(const char *name, const struct preparation *state, struct error *err)
{
    if (state->stage == STAGE_FAILED)
        return error_set(err, FAULT_CONFLICT, "the build of template \"%s\" failed: %s", name,
                         state->line);
    if (state->stage == STAGE_BUILDING)
        return error_set(err, FAULT_NOT_READY, "template \"%s\" is being built: %s", name,
                         state->line);

    size_t ahead = 0;
    while (settings.prepare[ahead + 1] && look_up(settings.prepare[ahead]).stage >= STAGE_FAILED)
        ahead++;
    return error_set(err, FAULT_NOT_READY, "template \"%s\" waits for the build of \"%s\"", name,
                     settings.prepare[ahead]);
}

int templates_resolve(const char *asked, struct sandbox_spec *spec)
{
    const char *name = follow_alias(asked ?: DEFAULT_TEMPLATE);
    struct preparation state = look_up(name);
    struct error *err = last_error();
    bool usable = state.stage == STAGE_DONE;

    /* A template that is still being prepared may be here already, from an older build. */
    if ((usable || find_built(name, spec, NULL, err) == 0) &&
        settings.placement->fetch_template(name, NULL, NULL) < 0)
        return -1;

    /* A template that is still queued is usable if it has a bake already. */
    if (find_built(name, spec, usable ? NULL : &usable, err) == 0 && usable)
        return 0;
    if (state.stage != STAGE_DONE) {
        refuse_unready(name, &state, err);
    } else if (err->code == ENOENT) {
        error_record(err, FAULT_NOT_FOUND, "this host has no template \"%s\"", name);
        error_record_hint(err, "GET /v1/templates lists them; the operator can build one, or give "
                               "one this name with --alias");
    }
    return -1;
}

int templates_admit_size(struct call *call, const char *name, struct size size)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    uint64_t used;

    if (!size.cpus && !size.memory_mib && !size.disk_mib)
        return 0;
    TRY(template_find(&template, name, last_error()));

    uint64_t wanted = sizes_estimate(&template, size);
    if (wanted == 0)
        return 0;
    TRY(quota_count_storage(call, true, &used));
    if (used + wanted > call->key.storage_bytes_max)
        return quota_refuse_storage(&call->key, used, wanted);
    drop_oom_protection();
    return 0;
}

/* The templates that a key sees, by the names that it knows. */
struct catalog {
    const struct key *key;
    json_t *shared, *own;
};

static int keep_template(void *context, const struct dayfly_template_info *info)
{
    const struct catalog *catalog = context;
    struct owner owner = own_template_owner(info->name);
    const char *name = own_template_shown_name(info->name);

    if (!own_templates_is_shared(info->name) && strcmp(owner.id, catalog->key->id) != 0)
        return 0;
    return json_object_set_new(
        owner.id[0] ? catalog->own : catalog->shared, name,
        json_pack("{ss ss sI sI sI sb}", "name", name, "status", info->baked ? "ready" : "unbaked",
                  "cpu", (json_int_t)info->cpus, "memory_mb", (json_int_t)info->memory_mib,
                  "disk_mb", (json_int_t)info->disk_mib, "own", owner.id[0]));
}

int call_list_templates(struct call *call)
{
    static const char *const stages[] = {"queued", "building", "failed"};
    AUTO_JSON *all = json_object();
    AUTO_JSON *own = json_object();
    const char *name;
    json_t *one;

    TRY(dayfly_template_list(keep_template, &(struct catalog){&call->key, all, own}));
    for (size_t i = 0; (name = settings.prepare[i]); i++) {
        struct preparation state = look_up(name);
        const char *status = json_get_string(json_object_get(all, name), "status");

        if (state.stage != STAGE_DONE && (!status || strcmp(status, "ready") != 0))
            json_object_set_new(all, name,
                                json_pack("{ss ss ss}", "name", name, "status", stages[state.stage],
                                          "progress", state.line));
    }
    json_object_update(all, own);
    json_object_foreach (all, name, one)
        TRY(call_send_item(call, json_incref(one)));
    return 0;
}

int templates_build(struct call *call, const char *stored, struct dayfly_build_options *options)
{
    if (!options->progress) {
        options->progress = call_send_progress;
        options->context = call;
    }
    drop_oom_protection();
    TRY(dayfly_template_build(stored, options));
    call->result = json_pack("{ss}", "name", call->request.name);
    return settings.placement->share_template(call, stored);
}

int call_build_template(struct call *call)
{
    struct dayfly_egress egress = {sizeof egress, .ceiling = settings.ceiling};
    struct dayfly_build_options options = {sizeof options, .recipe_text = call->request.recipe,
                                           .egress = &egress};

    return templates_build(call, call->request.name, &options);
}

int call_remove_template(struct call *call)
{
    struct stored_name stored;

    TRY(own_templates_find_removable(call, &stored));
    return dayfly_template_remove(stored.text);
}
