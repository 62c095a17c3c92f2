/* The list of sandboxes, with its filter and its pages. */
#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "service/broker/placement.h"

#define CURSOR_PATTERN "[0-9]*T*.*"

/* Sandboxes are listed in the order of their cursors. A cursor is the time of the create and the
 * start of the id, so it stays valid when its sandbox ends. */
struct cursor {
    char text[64];
};

static struct cursor cursor_of(json_t *sandbox)
{
    struct cursor cursor;

    text_format(cursor.text, sizeof cursor.text, "%s.%.*s", json_get_string(sandbox, "created_at"),
                SHORT_ID_LENGTH + 10, json_get_string(sandbox, "id"));
    return cursor;
}

static int by_cursor(const void *one, const void *other)
{
    return strcmp(cursor_of(*(json_t *const *)one).text, cursor_of(*(json_t *const *)other).text);
}

bool call_lists(const struct call *call, const char *owner)
{
    return owner[0] && (call->request.listing.of_all_keys % 2 || strcmp(owner, call->key.id) == 0);
}

static int send_if_listed(void *call, const struct dayfly_info *info)
{
    if (!call_lists(call, owner_of_sandbox(info).id))
        return 0;
    return call_send_item(call, describe_sandbox(info, settings.node_name));
}

static bool is_wanted(const struct listing_request *request, json_t *sandbox)
{
    json_t *metadata = json_object_get(sandbox, "metadata"), *value;
    const char *key;

    json_object_foreach (request->metadata, key, value) {
        if (!json_equal(json_object_get(metadata, key), value))
            return false;
    }
    return strcmp(cursor_of(sandbox).text, request->after ?: "") > 0;
}

static int send_page(struct call *call, json_t *all)
{
    const struct listing_request *request = &call->request.listing;
    AUTO_FREE json_t **wanted = calloc(json_array_size(all) + 1, sizeof(json_t *));
    size_t count = 0;

    if (!wanted)
        return fault_no_memory(last_error());
    for (size_t i = 0; i < json_array_size(all); i++) {
        if (is_wanted(request, json_array_get(all, i)))
            wanted[count++] = json_array_get(all, i);
    }
    qsort(wanted, count, sizeof(json_t *), by_cursor);

    size_t sent = MIN(count, request->limit ?: count);
    for (size_t i = 0; i < sent; i++)
        TRY(call_send_item(call, json_incref(wanted[i])));
    if (sent < count)
        call->result = json_pack("{ss}", "next", cursor_of(wanted[sent - 1]).text);
    return 0;
}

/* Another node sends all that it has, and the node that the client has called makes the page. */
int call_list(struct call *call)
{
    if (call->request.listing.of_all_keys % 2 && !call->key.admin)
        return error_set(last_error(), FAULT_FORBIDDEN,
                         "listing all keys' sandboxes needs an admin key");
    if (call->request.listing.after && fnmatch(CURSOR_PATTERN, call->request.listing.after, 0) != 0)
        return error_set(last_error(), FAULT_INVALID, "\"after\" is not the \"next\" of any page");
    if (call->from_node)
        return dayfly_list(send_if_listed, call);

    AUTO_JSON *all = call->gathered = json_array();
    bool failed =
        dayfly_list(send_if_listed, call) < 0 || settings.placement->list_others(call) < 0;
    call->gathered = NULL;
    return failed ? -1 : send_page(call, all);
}
