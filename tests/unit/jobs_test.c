/* Tests how much of a sandbox's id is sent to Nomad. A fake Nomad records the one registered
 * job. */
#include "base/text.h"
#include "service/broker/settings.h"
#include "service/nomad/jobs.h"
#include "tests/unit/test.h"

#define ID "0123abcd-0000-4000-8000-0123456789ab"
#define JOB "dayfly-0123abcd-0000-4000"

static json_t *registered;

json_t *fake_call(const char *method, json_t *body, const char *format,
                  ...) __asm__("__wrap_nomad_call");
int fake_nodes(struct nodes *nodes) __asm__("__wrap_nodes_list");

json_t *fake_call(const char *method, json_t *body, const char *format, ...)
{
    AUTO_JSON *owned = body;

    if (strcmp(method, "PUT") == 0)
        registered = json_deep_copy(json_object_get(owned, "Job"));
    if (strcmp(format, "job/" JOB_PATTERN) == 0)
        return json_pack("{s{ss} s[{s[{s{} s{}}]}]}", "Meta", "mhz_per_vcpu", "5", "TaskGroups",
                         "Tasks", "Resources", "Config");
    if (strstr(format, "/allocations"))
        return json_pack("[{ss}]", "NodeID", "b");
    return strcmp(format, "job/%s") == 0 ? json_incref(registered) : json_object();
}

int fake_nodes(struct nodes *nodes)
{
    nodes->each = calloc(1, sizeof *nodes->each);
    nodes->each[nodes->count++] = (struct node){"b"};
    return 0;
}

static void place(void)
{
    struct allocation allocation = {{ID}};

    ck_assert_int_eq(jobs_place(&(struct job_request){"a", {"base", 1, 128, 64}}, &allocation, 1),
                     0);
}

static const char *traced_id(void)
{
    static struct job_status status;

    ck_assert_int_eq(job_read_status(JOB, &status), 0);
    return status.id.text;
}

TEST(a_job_has_no_whole_id)
{
    place();

    AUTO_FREE char *text = json_dumps(registered, 0);
    ck_assert_ptr_nonnull(strstr(text, JOB));
    ck_assert_ptr_null(strstr(text, "0123456789ab"));
}

TEST(only_the_clusters_key_recovers_the_id)
{
    place();
    ck_assert_str_eq(traced_id(), ID);
    cluster.id_key[0] ^= 1;
    ck_assert_str_eq(traced_id(), "");
}

TEST(a_job_of_release_0_1_still_has_its_id)
{
    registered = json_pack("{s{ss}}", "Meta", "id", ID);
    ck_assert_str_eq(traced_id(), ID);
}
