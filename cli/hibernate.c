/* The verbs hibernate and wake. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "cli/cli.h"

/* Hibernations run in parallel, because a host's shutdown has limited time, and a hibernation
 * spends most of its time waiting for the disk. */
#define HIBERNATIONS_AT_ONCE 4

static bool all_persistent;
static struct dayfly_wake_options options = {sizeof options, .progress = verb_print_progress};

struct batch {
    json_t *ids;
    atomic_size_t next;
    atomic_int status;
};

/* True if --persistent should ignore the last error. It selects every sandbox that has no TTL, but
 * an attached one refuses to hibernate, and any may have ended since it was listed. */
static bool is_skipped(void)
{
    int code = dayfly_error_code();

    return all_persistent && (code == EBUSY || code == ENOENT || code == ESRCH);
}

static void *hibernate_some(void *context)
{
    struct batch *batch = context;

    for (json_t *id; (id = json_array_get(batch->ids, batch->next++));) {
        AUTO_HANDLE *sandbox = dayfly_open(json_string_value(id));

        if ((!sandbox || dayfly_hibernate(sandbox) < 0) && !is_skipped())
            batch->status = verb_report_failure();
    }
    return NULL;
}

static int add_if_persistent(void *ids, const struct dayfly_info *info)
{
    if (info->ttl_left_ms != DAYFLY_TTL_NONE || info->keeper_pid == 0)
        return 0;
    return json_array_append_new(ids, json_string(info->id));
}

static int hibernate(char **operands)
{
    AUTO_JSON *ids = json_array();
    struct batch batch = {ids};
    pthread_t helpers[HIBERNATIONS_AT_ONCE - 1];
    size_t started = 0;

    if (all_persistent == (operands[0] != NULL))
        return verb_refuse("give either ids or --persistent");
    for (; *operands; operands++)
        json_array_append_new(ids, json_string_nocheck(*operands));
    if (all_persistent && dayfly_list(add_if_persistent, ids) < 0)
        batch.status = verb_report_failure();

    while (started < ARRAY_LEN(helpers) && started + 1 < json_array_size(ids) &&
           pthread_create(&helpers[started], NULL, hibernate_some, &batch) == 0)
        started++;
    hibernate_some(&batch);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return batch.status;
}

const struct verb verb_hibernate = {
    "hibernate",
    "[ID...]",
    hibernate,
    "Store a sandbox on disk, and free its memory, processes and network",
    "dayfly hibernate \"$id\"",
    "It stays until it is woken or killed, also across a reboot. Its TTL stands still.",
    (const struct flag[]){
        {"persistent", FLAG_SWITCH, &all_persistent, NULL,
         "every persistent sandbox of this host, as before a shutdown"},
        {0},
    },
};

static int wake_one(const char *id)
{
    AUTO_HANDLE *sandbox = dayfly_wake_with(id, &options);

    return sandbox ? 0 : -1;
}

static int wake(char **ids)
{
    return do_each(ids, wake_one);
}

const struct verb verb_wake = {
    "wake",
    "ID...",
    wake,
    "Bring a hibernated or a stopped sandbox back, under the same id and policy",
    "dayfly wake \"$id\"",
    "In one that is hibernated, commands that were running go on detached, and connections to the\n"
    "outside are reset. One that is stopped boots from its disk, and has only its files.",
    (const struct flag[]){
        {"cold", FLAG_BIT, &options.flags, NULL,
         "boot a hibernated one from its disk too, and lose its processes",
         .number = DAYFLY_WAKE_COLD},
        {0},
    },
};
