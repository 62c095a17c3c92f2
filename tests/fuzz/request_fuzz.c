/* The JSON that dayflyd reads as root: a request's body in each of its meanings, and a key's file.
 */
#include "base/text.h"
#include "sandbox/egress.h"
#include "service/wire/operations.h"
#include "store/keys.h"
#include "tests/fuzz/fuzz.h"

static dayfly_ceiling ceiling;

void fuzz_start(void)
{
    AUTO_JSON *own = json_pack("{ss s[ss] si}", "mode", "allow", "allow", "*.a.test",
                               "10.0.0.0/24:80", "rate", 9);
    struct error err;

    MUST(policy_load(&ceiling.limits.policy, own, &err) == 0);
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
static void check_create(const struct create_request *create)
{
    AUTO_JSON *change = json_object();
    struct error err;

    for (size_t i = 1; create->options.labels[i]; i++)
        MUST(!text_after(create->options.labels[i], OWNER_LABEL));
    AUTO_JSON *secrets = NULL;
    if (egress_compose_change(change, &secrets, &(const dayfly_ceiling *){NULL}, &create->egress,
                              &err) < 0)
        return;
    ceiling_clamp(&ceiling.limits, change);

    json_int_t rate = json_get_integer(change, "rate");
    MUST(rate > 0 && rate <= 9 && ceiling_check(&ceiling.limits, change, &err) == 0);
}

static void read_for(const struct operation *operation, json_t *body)
{
    AUTO(request_free) struct request request = {"01234567", .create.egress.ceiling = &ceiling};

    if (operation_read_request(operation, body, &request, &(struct error){0}) < 0)
        return;
    if (request.create.options.size)
        check_create(&request.create);
    if (operation->id == OP_EXEC || operation->id == OP_RUN)
        MUST(request.command.options.line || request.command.options.argv[0]);
}

void fuzz_one(struct input input)
{
    struct error err;
    struct key key;
    AUTO_JSON *body = json_parse(input.data, input.size, &err);

    if (!body)
        return;
    for (size_t i = 0; i < OPERATION_COUNT; i++)
        read_for(&operations[i], body);
    if (key_parse(&key, input.data, input.size, &err) == 0)
        MUST(strlen(key.id) == KEY_ID_LENGTH);
}
