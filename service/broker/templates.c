/* The calls about templates, and the preparing of those that the operator has named. */
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "jailer/oom.h"
#include "sandbox/template/bake.h"
#include "sandbox/template/prepare.h"
#include "service/broker/shared.h"
#include "service/nomad/cluster.h"
#include "service/nomad/templates.h"
#include "store/home.h"
#include "store/template.h"

#define DEFAULT_TEMPLATE "base"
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

/* One for each of `settings.prepare`. */
static struct {
    pthread_mutex_t lock;
    struct preparation each[];
} * board;

int templates_open(struct error *err)
{
    size_t count = 0;

    while (settings.prepare[count])
        TRY(home_check_name(settings.prepare[count++], "template", err));
    TRY(cluster_open_templates(err));
    return (board = shared_create(sizeof *board + count * sizeof *board->each, err)) ? 0 : -1;
}

static void post(size_t number, enum stage stage, const char *line)
{
    LOCKED(&board->lock);

    text_copy(board->each[number].line, sizeof board->each[number].line, line + strspn(line, " "));
    text_make_printable(board->each[number].line, strlen(board->each[number].line));
    board->each[number].stage = stage;
}

static struct preparation look_up(const char *name)
{
    LOCKED(&board->lock);

    for (size_t i = 0; settings.prepare[i]; i++) {
        if (strcmp(settings.prepare[i], name) == 0)
            return board->each[i];
    }
    return (struct preparation){STAGE_DONE};
}

static void post_progress(void *context, const char *line)
{
    size_t number = *(size_t *)context;

    log_info("%s: %s", settings.prepare[number], line);
    post(number, STAGE_BUILDING, line);
}

static int fetch_patiently(const char *name, const struct progress *progress, struct error *err)
{
    while (cluster_fetch_template(name, progress, err) < 0) {
        if (err->code != EREMOTEIO)
            return -1;
        progress->report(progress->context, err->message);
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
        AUTO(template_close) struct template template = TEMPLATE_INIT;
        AUTO(fd_list_close) struct fd_list bake = {0};
        struct progress progress = {post_progress, &i};
        struct error err;

        post(i, STAGE_BUILDING, "starting");
        if (fetch_patiently(settings.prepare[i], &progress, &err) == 0 &&
            template_prepare(&template, settings.prepare[i], &bake, &(struct fd_list){0}, &progress,
                             &err) == 0) {
            log_info("%s: ready", settings.prepare[i]);
            post(i, STAGE_DONE, "");
        } else {
            log_failure(&err);
            post(i, STAGE_FAILED, err.message);
        }
    }
}

static const char *follow_alias(const char *name)
{
    for (const char *const *alias = settings.aliases; *alias; alias++) {
        const char *rest = text_after(*alias, name);

        if (rest && rest[0] == '=')
            return rest + 1;
    }
    return name;
}

/* The library would build a shipped template here and now, for minutes. */
static int find_built(const char *name, bool *baked, struct error *err)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    AUTO(fd_list_close) struct fd_list bake = {0};
    AUTO_CLOSE int store = home_open(HOME_TEMPLATES, err);

    TRY(store);
    TRY(home_check_name(name, "template", err));
    TRY(template_open(&template, store, name, name, err));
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

const char *templates_resolve(const char *asked)
{
    const char *name = follow_alias(asked ?: DEFAULT_TEMPLATE);
    struct preparation state = look_up(name);
    struct error *err = last_error();
    bool usable = state.stage == STAGE_DONE;

    /* One that is still being prepared may be here already, in an older build. */
    if ((usable || find_built(name, NULL, err) == 0) &&
        cluster_fetch_template(name, &(struct progress){0}, err) < 0)
        return NULL;

    /* One that waits its turn may have been baked all along. */
    if (find_built(name, usable ? NULL : &usable, err) == 0 && usable)
        return name;
    if (state.stage != STAGE_DONE) {
        refuse_unready(name, &state, err);
    } else if (err->code == ENOENT) {
        error_record(err, FAULT_NOT_FOUND, "this host has no template \"%s\"", name);
        error_record_hint(err, "GET /v1/templates lists them; the operator can build one, or give "
                               "one this name with --alias");
    }
    return NULL;
}

static int keep_template(void *all, const struct dayfly_template_info *info)
{
    return json_object_set_new(
        all, info->name,
        json_pack("{ss ss sI sI sI}", "name", info->name, "status",
                  info->baked ? "ready" : "unbaked", "cpu", (json_int_t)info->cpus, "memory_mb",
                  (json_int_t)info->memory_mib, "disk_mb", (json_int_t)info->disk_mib));
}

int call_list_templates(struct call *call)
{
    static const char *const stages[] = {"queued", "building", "failed"};
    AUTO_JSON *all = json_object();
    const char *name;
    json_t *one;

    TRY(dayfly_template_list(keep_template, all));
    for (size_t i = 0; (name = settings.prepare[i]); i++) {
        struct preparation state = look_up(name);
        const char *status =
            json_string_value(json_object_get(json_object_get(all, name), "status"));

        if (state.stage != STAGE_DONE && (!status || strcmp(status, "ready") != 0))
            json_object_set_new(all, name,
                                json_pack("{ss ss ss}", "name", name, "status", stages[state.stage],
                                          "progress", state.line));
    }
    json_object_foreach (all, name, one)
        TRY(call_send_item(call, json_incref(one)));
    return 0;
}

struct asked {
    const char *name, *recipe;
};

static const struct field fields[] = {
    {"name", FIELD_STRING, offsetof(struct asked, name), true, 1, KIB},
    {"recipe", FIELD_STRING, offsetof(struct asked, recipe), .max = LINK_JSON_MAX},
    {0},
};

int call_build_template(struct call *call)
{
    struct dayfly_build_options options = {sizeof options, .progress = call_send_progress,
                                           .context = call};
    struct asked asked = {0};

    TRY(json_read_fields(call->body, fields, &asked, last_error()));
    drop_oom_protection();
    options.recipe_text = asked.recipe;
    TRY(dayfly_template_build(asked.name, &options));
    call->result = json_pack("{ss}", "name", asked.name);
    return 0;
}

int call_remove_template(struct call *call)
{
    struct asked asked;

    TRY(json_read_fields(call->body, fields, &asked, last_error()));
    return dayfly_template_remove(asked.name);
}
