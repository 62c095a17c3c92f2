/* The calls about sandboxes that have ended, and their lines in the audit log. */

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "service/broker/audit.h"
#include "service/broker/key_metrics.h"
#include "service/broker/placement.h"
#include "service/broker/previews.h"

/* This file holds the serial number of the last record that is in the audit log. Its name ends in
 * the version of its format. */
#define AUDITED "audited.1"

static json_t *describe_ended(const struct dayfly_info *info)
{
    json_t *described = describe_sandbox(info, settings.node_name);

    json_object_set_new(described, "console", json_string(info->console));
    json_object_set_new(described, "preview_url", json_null());
    json_object_set_new(described, "signed_previews", json_null());
    return described;
}

static int keep_if_owned(void *context, const struct dayfly_info *info)
{
    struct call *call = context;

    call->ended = call_owns(call, info) ? describe_ended(info) : NULL;
    return 0;
}

bool call_find_ended(struct call *call, const char *id)
{
    if (call->key.id[0] && sandbox_id_is_valid(id))
        dayfly_inspect_ended(id, keep_if_owned, call);
    return call->ended != NULL;
}

int call_locate_ended(struct call *call)
{
    call->result = json_pack("{sb}", "here", call_find_ended(call, call->request.shown));
    return 0;
}

int call_record(struct call *call)
{
    if (!call->ended)
        return error_set(last_error(), FAULT_CONFLICT, "the sandbox has not ended");
    call->result = json_incref(call->ended);
    return 0;
}

static int send_if_owned(void *context, const struct dayfly_info *info)
{
    return call_owns(context, info) ? call_send_item(context, describe_ended(info)) : 0;
}

/* The records of a node that does not answer are left out. */
int call_list_ended(struct call *call)
{
    TRY(dayfly_list_ended(send_if_owned, call));
    return call->from_node
               ? 0
               : settings.placement->ask_nodes(call, OP_LIST_ENDED, json_object(), NULL, NULL);
}

static int audit_one(void *last_serial, const struct dayfly_info *info)
{
    struct owner owner = owner_of_sandbox(info);

    *(uint64_t *)last_serial = info->serial;
    previews_forget(info->id);
    key_metrics_add_ended(info);
    if (owner.id[0])
        audit_write(&(struct audit_entry){"end", "", owner.id, info->id, .ended = info});
    return 0;
}

uint64_t audit_last_ended(void)
{
    AUTO_CLOSE int folder = home_find(HOME_SERVICE);
    AUTO(blob_free) struct blob text = {0};
    uint64_t serial = 0;

    if (file_read(folder, AUDITED, KIB, &text, &(struct error){0}) == 0)
        text_to_number((const char *)text.data, INT64_MAX, &serial);
    return serial;
}

void audit_ended_sandboxes(void)
{
    static uint64_t last; /* in case the file cannot be written */
    AUTO_CLOSE int folder = home_find(HOME_SERVICE);
    uint64_t before = last = last ?: audit_last_ended();
    struct error err;
    char text[32];

    if (dayfly_list_ended_after(last, audit_one, &last) < 0)
        log_failure(last_error());
    text_format(text, sizeof text, "%" PRIu64, last);
    if (last != before && file_replace(folder, AUDITED, text, strlen(text), &err) < 0)
        log_failure(&err);
}
