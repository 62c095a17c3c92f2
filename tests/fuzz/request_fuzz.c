/* The JSON that dayflyd reads as root: a request's body in each of its meanings, and a key's file.
 */
#include "base/text.h"
#include "sandbox/egress.h"
#include "service/broker/command.h"
#include "service/broker/create_request.h"
#include "service/broker/usage_table.h"
#include "tests/fuzz/fuzz.h"

static struct ceiling ceiling;

void fuzz_start(void)
{
    AUTO_JSON *own = json_pack("{ss s[ss] si}", "mode", "allow", "allow", "*.a.test",
                               "10.0.0.0/24:80", "rate", 9);
    struct error err;

    MUST(policy_load(&ceiling.policy, own, &err) == 0);
    egress_set_ceiling(&ceiling);
    fuzz_seed_text("{'template':'a','ttl_seconds':1,'metadata':{'dayfly':'b'},'volumes':[],"
                   "'allow':['b.a.test','10.0.0.1:80'],'deny':['c'],'proxy':'','egress_rate':9}");
    fuzz_seed_text(
        "{'count':2,'persistent':true,'egress':'none','remove_deny':['c'],'clear_deny':true}");
    fuzz_seed_text(
        "{'cmd':'a','timeout_seconds':0.5,'env':{'A':'b'},'stdin_base64':'YQ==','tty':true}");
    fuzz_seed_text(
        "{'version':1,'id':'01234567','name':'a','created':1,'max_sandboxes':1,'max_snapshots':1,"
        "'max_memory_mb':1,'max_storage_bytes':1,"
        "'sha256':'0123456789012345678901234567890123456789012345678901234567890123'}");
}

/* No request names its owner, or gets a rate above the ceiling's. */
static void check_create(json_t *body, enum request_kind kind)
{
    AUTO(create_request_free) struct create_request request = {0};
    AUTO_JSON *change = json_object();
    struct error err;

    if (create_request_read(&request, body, kind, "01234567", &err) < 0)
        return;
    for (size_t i = 1; request.labels[i]; i++)
        MUST(!text_after(request.labels[i], OWNER_LABEL));
    if (egress_compose_change(change, &request.egress, &err) < 0)
        return;
    ceiling_clamp(&ceiling, change);

    json_int_t rate = json_integer_value(json_object_get(change, "rate"));
    MUST(rate > 0 && rate <= 9 && ceiling_check(&ceiling, change, &err) == 0);
}

void fuzz_one(struct input input)
{
    AUTO(command_free) struct asked_command command = {0};
    struct error err;
    struct key key;
    AUTO_JSON *body = json_parse(input.data, input.size, &err);

    if (!body)
        return;
    for (enum request_kind kind = REQUEST_CREATE; kind <= REQUEST_LIFECYCLE; kind++)
        check_create(body, kind);
    if (command_read(&command, body, &err) == 0)
        MUST(command.options.argv[0]);
    if (key_parse(&key, input.data, input.size, &err) == 0)
        MUST(strlen(key.id) == KEY_ID_LENGTH);
}
