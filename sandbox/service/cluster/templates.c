/* A cluster's templates lie in its store, each under its name. */
#include <errno.h>

#include "base/text.h"
#include "sandbox/service/cluster/cluster.h"
#include "sandbox/service/cluster/peers.h"
#include "sandbox/transfer/courier.h"
#include "sandbox/transfer/location.h"

struct url {
    char text[LOCATION_URL_MAX + 1];
};

static struct url url_of(const char *name)
{
    struct url url;

    text_format(url.text, sizeof url.text, "%s/%s", settings.store_url, name);
    return url;
}

int cluster_fetch_template(const char *name, const struct progress *progress, struct error *err)
{
    struct dayfly_transfer_options options = {sizeof options, 0, progress->report,
                                              progress->context};

    if (!settings.store_url)
        return 0;
    TRY(home_check_name(name, "template", err));

    AUTO_CLOSE int store = home_find(HOME_TEMPLATES);
    if (faccessat(store, name, F_OK, 0) == 0 ||
        dayfly_template_pull(url_of(name).text, name, &options, NULL) == 0 ||
        dayfly_error_code() == ENOENT)
        return 0;
    *err = *api_error();
    return -1;
}

int call_pull_template(struct call *call)
{
    const char *name = nomad_text(call->body, "name");

    if (!settings.store_url)
        return error_set(api_error(), FAULT_STORE, "it has no store");
    return dayfly_template_pull(url_of(name).text, name, NULL, NULL);
}

static int report_node(void *call, const struct node *node, json_t *result)
{
    return call_send_item(call, json_pack("{so}", "line",
                                          result ? json_sprintf("node %s has it", node->name)
                                                 : json_sprintf("node %s keeps what it had: %s",
                                                                node->name, api_error()->message)));
}

int cluster_build_template(struct call *call)
{
    struct dayfly_transfer_options options = {sizeof options, 0, call_send_progress, call};
    const char *name = nomad_text(call->body, "name");

    TRY(call_build_template(call));
    if (!settings.store_url)
        return 0;
    TRY(dayfly_template_push(name, url_of(name).text, &options, NULL));
    call->is_patient = true;
    return peers_ask(call, "pull_template", json_pack("{ss}", "name", name), report_node, call);
}

static int remove_from_store(const char *name)
{
    AUTO(courier_close) struct courier courier = COURIER_INIT;

    TRY(courier_start(&courier, (struct route){url_of(name).text}, true, api_error()));

    AUTO_JSON *answer = courier_ask(&courier, json_pack("{ss}", "op", "remove_template"), NULL, api_error());
    return answer ? 0 : -1;
}

static int count_removal(void *removed, const struct node *node, json_t *result)
{
    (void)node;
    *(bool *)removed |= result != NULL;
    return 0;
}

/* The store comes first, or a node could fetch it again. */
int cluster_remove_template(struct call *call)
{
    const char *name = nomad_text(call->body, "name");
    bool removed = false;

    if (call->from_node)
        return call_remove_template(call);
    TRY(home_check_name(name, "template", api_error()));
    TRY(settings.store_url ? remove_from_store(name) : 0);
    TRY(peers_ask(call, call->operation, json_incref(call->body), count_removal, &removed));
    return call_remove_template(call) == 0 || (removed && dayfly_error_code() == ENOENT) ? 0 : -1;
}
