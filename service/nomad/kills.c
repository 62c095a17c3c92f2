#include "service/nomad/kills.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "service/broker/call.h"
#include "service/nomad/jobs.h"

/* A deferred kill is a variable named dayfly/kills/JOB/NODE. A job's name is JOB_PREFIX followed by
 * the start of its sandbox's id. */
#define KILLS "dayfly/kills/"
#define JOB_PREFIX "dayfly-"

int kills_defer(const char *id, const char *node_id)
{
    TRY(nomad_done(nomad_call("PUT", json_pack("{s{ss}}", "Items", "version", "1"),
                              "var/" KILLS "%s/%s", berth_name(id).text, node_id)));
    return job_remove(id);
}

int kills_is_deferred(const char *id)
{
    AUTO_JSON *found = nomad_call("GET", NULL, "vars?prefix=" KILLS "%s/", berth_name(id).text);

    return found ? json_array_size(found) > 0 : -1;
}

/* A disposable sandbox may have ended with its allocation already. */
static int kill_sandbox_of(const char *job)
{
    AUTO_HANDLE *sandbox = dayfly_open(job + strlen(JOB_PREFIX));

    if (!sandbox)
        return dayfly_error_code() == ENOENT ? 0 : -1;
    if (strcmp(berth_name(dayfly_id(sandbox)).text, job) != 0)
        return 0;
    TRY(dayfly_kill(sandbox));
    usage_forget(dayfly_id(sandbox));
    return 0;
}

static int carry_out(const char *path)
{
    const char *job = text_after(path, KILLS);
    const char *slash = job ? strchr(job, '/') : NULL;
    struct berth_name name;

    if (!slash || strcmp(slash + 1, cluster.node_id) != 0 ||
        !text_format(name.text, sizeof name.text, "%.*s", (int)(slash - job), job) ||
        !text_after(name.text, JOB_PREFIX) || !text_is_name(name.text, sizeof name.text, "-"))
        return 0;
    if (kill_sandbox_of(name.text) < 0)
        return error_wrap(last_error(), "cannot kill the sandbox of job %s", name.text);
    return nomad_done(nomad_call("DELETE", NULL, "var/%s", path));
}

/* The variables were listed before the nodes, so a missing node has been purged, and is not simply
 * new. */
static int drop_those_of_purged_nodes(json_t *variables)
{
    AUTO(nodes_free) struct nodes nodes = {0};

    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *path = nomad_text(json_array_get(variables, i), "Path");
        const char *node_id = text_after(path, KILLS) ? strrchr(path, '/') + 1 : NULL;

        if (!node_id || strcmp(node_id, cluster.node_id) == 0)
            continue;
        if (nodes.count == 0)
            TRY(nodes_list(&nodes));
        if (!nodes_find(&nodes, node_id))
            TRY(nomad_done(nomad_call("DELETE", NULL, "var/%s", path)));
    }
    return 0;
}

int kills_carry_out(json_t *variables)
{
    struct error first = {0};

    for (size_t i = 0; i < json_array_size(variables); i++) {
        if (carry_out(nomad_text(json_array_get(variables, i), "Path")) < 0 && !first.code)
            first = *last_error();
    }
    if (first.code)
        *last_error() = first;
    return first.code ? -1 : drop_those_of_purged_nodes(variables);
}
