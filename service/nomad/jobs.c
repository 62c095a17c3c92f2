#include "service/nomad/jobs.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "service/wire/fault.h"

#define SCHEDULER_TIMEOUT_MS 60000
/* How long to wait for room in a full cluster, since Nomad learns a little late that a sandbox has
 * ended. */
#define ROOM_TIMEOUT_MS 5000
#define BERTH_TIMEOUT_MS 90000
#define BERTH_CHECK_MS 2000
#define FIRST_POLL_US 5000
#define LONGEST_POLL_US 200000

static uint64_t meta_number(json_t *job, const char *key)
{
    uint64_t value = 0;

    text_to_number(nomad_text(json_object_get(job, "Meta"), key), UINT32_MAX, &value);
    return value;
}

static void set_meta_number(json_t *meta, const char *key, uint64_t value)
{
    json_object_set_new(meta, key, json_sprintf("%" PRIu64, value));
}

static json_t *task_of(json_t *job)
{
    json_t *group = json_array_get(json_object_get(job, "TaskGroups"), 0);

    return json_array_get(json_object_get(group, "Tasks"), 0);
}

static void add_rule(json_t *job, const char *list, const char *relation, const char *node_id,
                     int weight)
{
    if (!json_is_array(json_object_get(job, list)))
        json_object_set_new(job, list, json_array());
    json_array_append_new(json_object_get(job, list),
                          json_pack("{ss ss ss so*}", "LTarget", "${node.unique.id}", "Operand",
                                    relation, "RTarget", node_id, "Weight",
                                    weight ? json_integer(weight) : NULL));
}

/* HERE_IF_ROOM needs two affinities, because one alone can lose to Nomad's preference for filling
 * up a fuller node. */
static void add_rules(json_t *job, const struct job_request *request)
{
    if (request->locality == ONLY_HERE)
        add_rule(job, "Constraints", "=", cluster.node_id, 0);
    if (request->locality == HERE_IF_ROOM) {
        add_rule(job, "Affinities", "=", cluster.node_id, 100);
        add_rule(job, "Affinities", "!=", cluster.node_id, -100);
    }
    for (size_t i = 0; i < json_array_size(request->excluded); i++)
        add_rule(job, "Constraints", "!=", json_string_value(json_array_get(request->excluded, i)),
                 0);
}

/* Fits a copy of the operator's job to the request. A guest's memory can count twice while it is
 * being forked, and so can its page tables, which take up to 1/64 of it. The task reads its peak
 * from the Meta, because Nomad may ignore MemoryMaxMB. */
static int fit_pattern(json_t *job, const struct job_request *request)
{
    json_t *meta = json_object_get(job, "Meta");
    uint64_t mhz = request->spec.cpus * meta_number(job, "mhz_per_vcpu");
    uint64_t memory = request->spec.memory_mib + meta_number(job, "overhead_mib");
    uint64_t peak = memory + request->spec.memory_mib + request->spec.memory_mib / 32;

    if (mhz == 0 ||
        json_object_update_new(json_object_get(task_of(job), "Resources"),
                               json_pack("{sI sI sI}", "CPU", (json_int_t)mhz, "MemoryMB",
                                         (json_int_t)memory, "MemoryMaxMB", (json_int_t)peak)) < 0)
        return error_set(last_error(), FAULT_INTERNAL,
                         "Nomad's job " JOB_PATTERN " has no task, or no meta.mhz_per_vcpu");
    json_object_del(job, "ParameterizedJob");
    json_object_update_new(meta, json_pack("{ss ss}", "owner", request->owner, "template",
                                           request->spec.template_name));
    set_meta_number(meta, "cpus", request->spec.cpus);
    set_meta_number(meta, "memory_mib", request->spec.memory_mib);
    set_meta_number(meta, "disk_mib", request->spec.disk_mib);
    set_meta_number(meta, "dayfly_memory_max_mib", peak);
    json_object_del(meta, "ttl");
    add_rules(job, request);
    return 0;
}

static json_t *read_pattern(void)
{
    json_t *job = nomad_call("GET", NULL, "job/" JOB_PATTERN);

    if (job ? json_get_bool(job, "Stop") : last_error()->code == FAULT_NOT_FOUND) {
        json_decref(job);
        error_record(last_error(), FAULT_INTERNAL, "Nomad has no job " JOB_PATTERN);
        error_record_hint(last_error(), "the operator runs \"nomad job run sandbox.nomad.hcl\"");
        return NULL;
    }
    return job;
}

/* An id is a credential, and many people can read a job. But the other nodes must be able to list
 * the sandboxes of a node that is down, so each job holds its sandbox's id in encrypted form. */
struct sealed_id {
    uint8_t nonce[crypto_secretbox_NONCEBYTES];
    uint8_t box[crypto_secretbox_MACBYTES + SANDBOX_ID_LENGTH];
};

static int seal_id(json_t *meta, const struct sandbox_id *id)
{
    struct sealed_id sealed;
    char digits[2 * sizeof sealed + 1];

    if (io_random(sealed.nonce, sizeof sealed.nonce) < 0)
        return error_errno(last_error(), "cannot encrypt the sandbox's id");
    crypto_secretbox_easy(sealed.box, (const uint8_t *)id->text, SANDBOX_ID_LENGTH, sealed.nonce,
                          cluster.id_key);
    sodium_bin2hex(digits, sizeof digits, (const uint8_t *)&sealed, sizeof sealed);
    return json_object_set_new(meta, "sealed_id_1", json_string(digits));
}

/* A job of release 0.1 has the id in the clear. */
static void unseal_id(json_t *meta, struct sandbox_id *id)
{
    const char *digits = nomad_text(meta, "sealed_id_1");
    struct sealed_id sealed = {0};

    sodium_hex2bin((uint8_t *)&sealed, sizeof sealed, digits, strlen(digits), NULL, NULL, NULL);
    if (crypto_secretbox_open_easy((uint8_t *)id->text, sealed.box, sizeof sealed.box, sealed.nonce,
                                   cluster.id_key) < 0)
        text_copy(id->text, sizeof id->text, nomad_text(meta, "id"));
}

static int register_job(json_t *job, struct allocation *allocation)
{
    struct berth_name name = berth_name(allocation->id.text);

    json_object_update_new(job, json_pack("{ss ss}", "ID", name.text, "Name", name.text));
    TRY(seal_id(json_object_get(job, "Meta"), &allocation->id));
    json_object_set_new(json_object_get(task_of(job), "Config"), "args",
                        json_pack("[ssss]", "create", "--foreground", "--berth", name.text));

    AUTO_JSON *answer = nomad_call("PUT", json_pack("{sO}", "Job", job), "jobs");
    text_copy(allocation->evaluation, sizeof allocation->evaluation, nomad_text(answer, "EvalID"));
    return answer ? 0 : -1;
}

static json_int_t age_of(json_t *described)
{
    return json_get_integer(described, "CreateIndex");
}

/* Returns the job's oldest allocation, JSON's null if it has none, or NULL on failure. After a
 * drain Nomad may add another allocation, but that one is an empty berth. */
static json_t *first_allocation(const char *job)
{
    AUTO_JSON *all = nomad_call("GET", NULL, "job/%s/allocations", job);
    json_t *first = json_array_get(all, 0);

    for (size_t i = 1; i < json_array_size(all); i++)
        first = age_of(json_array_get(all, i)) < age_of(first) ? json_array_get(all, i) : first;
    return !all ? NULL : first ? json_incref(first) : json_null();
}

/* Returns 1, with the error set, if the scheduler has found no node. */
static int is_blocked(const struct allocation *allocation)
{
    AUTO_JSON *evaluation = nomad_call("GET", NULL, "evaluation/%s", allocation->evaluation);
    json_t *failure =
        json_object_iter_value(json_object_iter(json_object_get(evaluation, "FailedTGAllocs")));
    const char *lacked =
        json_object_iter_key(json_object_iter(json_object_get(failure, "DimensionExhausted")));

    if (!failure)
        return evaluation ? 0 : -1;
    error_record(last_error(), FAULT_HOST_FULL, "the cluster has no room: %s%.64s",
                 lacked ? "the nodes lack " : "no node may take it", lacked ?: "");
    return 1;
}

static int await_node(struct allocation *allocation)
{
    int64_t deadline = deadline_in_ms(SCHEDULER_TIMEOUT_MS);

    for (unsigned pause = FIRST_POLL_US;; pause = MIN(2 * pause, LONGEST_POLL_US)) {
        AUTO_JSON *described = first_allocation(berth_name(allocation->id.text).text);

        if (!described)
            return -1;
        text_copy(allocation->node.id, sizeof allocation->node.id, nomad_text(described, "NodeID"));
        if (allocation->node.id[0])
            return 0;

        int blocked = is_blocked(allocation);
        TRY(blocked);
        if (clock_now() > deadline)
            return blocked ? -1
                           : error_set(last_error(), FAULT_UNREACHABLE,
                                       "Nomad's scheduler has not got to the sandbox");
        if (blocked)
            deadline = MIN(deadline, deadline_in_ms(ROOM_TIMEOUT_MS));
        usleep(pause);
    }
}

int jobs_place(const struct job_request *request, struct allocation *allocations, size_t count)
{
    AUTO(nodes_free) struct nodes nodes = {0};
    AUTO_JSON *job = read_pattern();

    if (!job)
        return -1;
    TRY(fit_pattern(job, request));
    for (size_t i = 0; i < count; i++)
        TRY(register_job(job, &allocations[i]));
    TRY(nodes_list(&nodes));
    for (struct allocation *allocation = allocations; allocation < allocations + count;
         allocation++) {
        TRY(await_node(allocation));

        const struct node *node = nodes_find(&nodes, allocation->node.id);
        if (!node)
            return error_set(last_error(), FAULT_INTERNAL,
                             "Nomad has chosen node %.8s, which is not marked as one of Dayfly's",
                             allocation->node.id);
        allocation->node = *node;
    }
    return 0;
}

int job_remove(const char *id)
{
    return nomad_done(nomad_call("DELETE", NULL, "job/%s?purge=true", berth_name(id).text));
}

static bool has_ended(json_t *described)
{
    const char *status = nomad_text(described, "ClientStatus");

    return strcmp(status, "complete") == 0 || strcmp(status, "failed") == 0;
}

/* Takes the cause from the last event about a failure or an exit. The events after it say only that
 * the task is not restarted. */
static void explain_end(json_t *described)
{
    json_t *task =
        json_object_iter_value(json_object_iter(json_object_get(described, "TaskStates")));
    json_t *events = json_object_get(task, "Events");
    const char *cause = "it was stopped";

    for (size_t i = 0; i < json_array_size(events); i++) {
        const char *type = nomad_text(json_array_get(events, i), "Type");

        if (strstr(type, "Fail") || strcmp(type, "Terminated") == 0)
            cause = nomad_text(json_array_get(events, i), "DisplayMessage");
    }
    error_record(last_error(), FAULT_INTERNAL, "the allocation on node %s has ended: %.200s",
                 settings.node_name, cause);
}

dayfly_berth *job_enter_berth(const char *id)
{
    int64_t deadline = deadline_in_ms(BERTH_TIMEOUT_MS);
    dayfly_berth *berth;

    while (!(berth = dayfly_berth_open(id, BERTH_CHECK_MS)) && last_error()->code == EAGAIN &&
           clock_now() < deadline) {
        AUTO_JSON *described = first_allocation(berth_name(id).text);

        if (has_ended(described)) {
            explain_end(described);
            break;
        }
    }
    return berth;
}

int job_read_status(const char *job, struct job_status *status)
{
    AUTO_JSON *found = nomad_call("GET", NULL, "job/%s", job);
    AUTO_JSON *described = found ? first_allocation(job) : NULL;
    json_t *meta = json_object_get(found, "Meta");

    if (!described)
        return -1;
    *status = (struct job_status){
        .spec = {.cpus = meta_number(found, "cpus"),
                 .memory_mib = meta_number(found, "memory_mib"),
                 .disk_mib = meta_number(found, "disk_mib")},
        .created = (uint64_t)(json_get_integer(found, "SubmitTime") / NS_PER_SECOND),
        .ended = has_ended(described),
    };
    unseal_id(meta, &status->id);
    text_copy(status->owner, sizeof status->owner, nomad_text(meta, "owner"));
    text_copy(status->spec.template_name, sizeof status->spec.template_name,
              nomad_text(meta, "template"));
    text_copy(status->node_id, sizeof status->node_id, nomad_text(described, "NodeID"));
    return status->node_id[0] ? 0 : error_set(last_error(), FAULT_NOT_FOUND, "it has no node");
}

json_t *jobs_on_node(const struct node *node)
{
    /* NodeID == "..." and ClientStatus != "complete" */
    AUTO_JSON *all =
        nomad_call("GET", NULL, "allocations?task_states=false&filter=%s%s%s", "NodeID+%3D%3D+%22",
                   node->id, "%22+and+ClientStatus+%21%3D+%22complete%22");
    json_t *names = all ? json_object() : NULL;

    for (size_t i = 0; i < json_array_size(all); i++) {
        const char *job = nomad_text(json_array_get(all, i), "JobID");

        if (text_after(job, "dayfly-") && text_is_name(job, sizeof(struct berth_name), "-"))
            json_object_set_new(names, job, json_true());
    }
    return names;
}
