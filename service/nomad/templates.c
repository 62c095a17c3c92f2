/* A cluster's templates are kept in its remote store, each under its own name. */

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "service/broker/own_templates.h"
#include "service/broker/shared.h"
#include "service/nomad/cluster.h"
#include "service/nomad/peers.h"
#include "store/location.h"

/* These delays let a burst of creates ask the store only once, and keep a store that is down from
 * delaying more than a few of them. */
#define RECHECK_AFTER_MS 5000
#define RETRY_AFTER_MS 30000
#define CHECKS_MAX 256

/* When each template is next compared with the store's. One that is not listed is due. */
static struct {
    pthread_mutex_t lock;
    struct check {
        char name[HOME_NAME_MAX + 1];
        int64_t due;
    } each[CHECKS_MAX];
} * checks;

struct url {
    char text[LOCATION_URL_MAX + 1];
};

static struct url url_of(const char *name)
{
    struct url url;

    text_format(url.text, sizeof url.text, "%s/%s", cluster.store_url, name);
    return url;
}

static struct dayfly_transfer_options reporting(dayfly_progress_fn *progress, void *context)
{
    return (struct dayfly_transfer_options){sizeof cluster.templates, 0, progress, context,
                                            .credentials_cache =
                                                cluster.templates.credentials_cache};
}

int cluster_open_templates(struct error *err)
{
    return (checks = shared_create(sizeof *checks, err)) ? 0 : -1;
}

/* Returns the template's entry, or else the one that is due first. Call it with the lock held. */
static struct check *find_check(const char *name)
{
    struct check *first = checks->each;

    for (struct check *check = checks->each; check < checks->each + CHECKS_MAX; check++) {
        if (strcmp(check->name, name) == 0)
            return check;
        first = check->due < first->due ? check : first;
    }
    return first;
}

static bool is_check_due(const char *name)
{
    LOCKED(&checks->lock);
    const struct check *check = find_check(name);

    return strcmp(check->name, name) != 0 || clock_now() >= check->due;
}

static void schedule_check(const char *name, int64_t due)
{
    LOCKED(&checks->lock);
    struct check *check = find_check(name);

    text_copy(check->name, sizeof check->name, name);
    check->due = due;
}

/* A node can miss the notice of a build, and is never told of a push from the command line. So it
 * asks the store, but uses the copy that it has if the store does not answer. */
int cluster_fetch_template(const char *name, dayfly_progress_fn *progress, void *context)
{
    struct dayfly_transfer_options options = reporting(progress, context);
    struct error *err = last_error();
    if (!cluster.store_url)
        return 0;
    TRY(home_check_name(name, "template", err));

    AUTO_CLOSE int store = home_find(HOME_TEMPLATES);
    bool is_here = folder_has(store, name);
    if (is_here && !is_check_due(name))
        return 0;

    int stale = dayfly_template_is_stale(url_of(name).text, name, &cluster.templates);
    if (stale < 0 && is_here)
        log_warning("cannot compare template \"%s\" with the store's: %s", name, err->message);
    else if (stale != 0)
        TRY(dayfly_template_pull_if_stale(url_of(name).text, name, &options));
    if (is_here)
        schedule_check(name, deadline_in_ms(stale < 0 ? RETRY_AFTER_MS : RECHECK_AFTER_MS));
    return 0;
}

int cluster_can_fetch_template(const char *name, bool must_be_sure)
{
    if (!cluster.store_url || !(must_be_sure || is_check_due(name)))
        return 0;

    int found = dayfly_template_is_stale(url_of(name).text, name, &cluster.templates);
    if (found <= 0)
        schedule_check(name, deadline_in_ms(found < 0 ? RETRY_AFTER_MS : RECHECK_AFTER_MS));
    return found;
}

int cluster_pull_template(struct call *call)
{
    const char *name = call->request.name;

    if (!cluster.store_url)
        return error_set(last_error(), FAULT_STORE, "it has no store");
    TRY(home_check_name(name, "template", last_error()));
    schedule_check(name, 0); /* in case this pull fails */
    return dayfly_template_pull(url_of(name).text, name, &cluster.templates, NULL);
}

static int report_node(void *call, const struct node *node, json_t *result)
{
    return call_send_item(call,
                          json_pack("{so}", "line",
                                    result ? json_sprintf("node %s has it", node->name)
                                           : json_sprintf("node %s keeps what it had: %s",
                                                          node->name, last_error()->message)));
}

int cluster_share_template(struct call *call, const char *name)
{
    struct dayfly_transfer_options options = reporting(call_send_progress, call);

    if (!cluster.store_url)
        return 0;
    TRY(dayfly_template_push(name, url_of(name).text, &options, NULL));
    call->has_no_timeout = true;
    return peers_ask(call, OP_PULL_TEMPLATE, json_pack("{ss}", "name", name), report_node, call);
}

static int count_removal(void *removed, const struct node *node, json_t *result)
{
    (void)node;
    *(bool *)removed |= result != NULL;
    return 0;
}

/* Removes the template from the store first, or a node could fetch it again. The other nodes get
 * its stored name. */
int cluster_remove_template(struct call *call)
{
    struct stored_name stored;
    const char *name = stored.text;
    bool removed = false;

    if (call->from_node)
        return call_remove_template(call);
    TRY(own_templates_find_removable(call, &stored));
    TRY(cluster.store_url ? dayfly_store_remove_template(url_of(name).text, &cluster.templates)
                          : 0);
    TRY(peers_ask(call, OP_REMOVE_TEMPLATE, json_pack("{ss}", "name", name), count_removal,
                  &removed));
    return dayfly_template_remove(name) == 0 || (removed && dayfly_error_code() == ENOENT) ? 0 : -1;
}
