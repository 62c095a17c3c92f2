#include "sandbox/egress.h"

#include <errno.h>

#include "net/policy.h"
#include "net/rule_list.h"
#include "sandbox/sandbox.h"
#include "sandbox/secrets.h"
#include "sandbox/trust.h"
#include "store/dormant.h"

static int add_rules(json_t *change, const char *key, const char *const *rules,
                     const char *const *files, struct error *err)
{
    json_t *list = json_array();

    if (json_object_set_new(change, key, list) < 0)
        return error_set(err, ENOMEM, "out of memory");
    for (; rules && *rules; rules++)
        TRY(rule_list_add(list, *rules, err));
    for (; files && *files; files++)
        TRY(rule_list_add_file(list, *files, err));
    return 0;
}

static bool has_any(const char *const *list)
{
    return list && list[0];
}

static void set_limit(json_t *change, const char *key, uint64_t limit)
{
    if (limit)
        json_object_set_new(change, key, json_integer(limit > INT64_MAX ? 0 : (json_int_t)limit));
}

/* An allow file selects the mode "allow" even if it has no rules, and so denies everything else. */
int egress_compose_change(json_t *change, json_t **secrets, const dayfly_ceiling **ceiling,
                          const struct dayfly_egress *given, struct error *err)
{
    static const char *const modes[] = {NULL, "public", "none", "allow"};
    struct dayfly_egress options;

    TRY(api_read_options(&options, sizeof options, given, err));

    bool allows = has_any(options.allow) || has_any(options.allow_files);
    uint64_t mode =
        options.mode == DAYFLY_EGRESS_UNCHANGED && allows ? DAYFLY_EGRESS_ALLOWED : options.mode;
    if (mode >= ARRAY_LEN(modes))
        return error_set(err, EINVAL, "there is no such egress mode");
    if (allows && mode != DAYFLY_EGRESS_ALLOWED)
        return error_set(
            err, EINVAL,
            "rules that allow deny everything else, so they do not go with egress \"%s\"",
            modes[mode]);
    if (modes[mode]) {
        json_object_set_new(change, "mode", json_string(modes[mode]));
        TRY(add_rules(change, "allow", options.allow, options.allow_files, err));
    }
    TRY(add_rules(change, "deny", options.deny, NULL, err));
    if (has_any(options.remove_deny))
        TRY(add_rules(change, "remove_deny", options.remove_deny, NULL, err));
    if (options.clear_deny)
        json_object_set_new(change, "clear_deny", json_true());
    if (options.proxy && json_object_set_new(change, "proxy", json_string(options.proxy)) < 0)
        return error_set(err, EINVAL, "the proxy's URL is not UTF-8 text");
    set_limit(change, "rate", options.rate);
    set_limit(change, "quota", options.quota);
    TRY(secrets_compose_change(secrets, &options, err));
    *ceiling = options.ceiling;
    return options.ceiling ? ceiling_check(&options.ceiling->limits, change, err) : 0;
}

int egress_send_change(dayfly_sandbox *sandbox, json_t *change, struct error *err)
{
    AUTO_CLOSE int packed = policy_pack(change, err);

    TRY(packed);
    return sandbox_tell(sandbox, (struct keeper_call){"set_egress", .fds = {{packed}, 1}}, err);
}

/* The guest has to run before it can trust the secrets' authority. */
static int send_with_secrets(dayfly_sandbox *sandbox, json_t *change, json_t *secrets,
                             struct error *err)
{
    AUTO(fd_list_close)
    struct fd_list packed = {{policy_pack(change, err), policy_pack(secrets, err)}, 2};

    TRY(MIN(packed.fds[0], packed.fds[1]));
    if (secrets_change_adds(secrets) && folder_has(sandbox->folder, ENTRY_PAUSED)) {
        error_record(err, EBUSY, "the sandbox is paused, and can get a secret only while it runs");
        return error_hint(err, "run \"dayfly resume\" first");
    }
    TRY(sandbox_tell(sandbox, (struct keeper_call){"set_secrets", .fds = packed}, err));
    if (secrets_change_adds(secrets) && trust_install(sandbox, err) < 0)
        return error_wrap(err, "the change is in force");
    return 0;
}

int dayfly_egress_set(dayfly_sandbox *sandbox, const struct dayfly_egress *egress)
{
    AUTO_JSON *change = json_object();
    AUTO_JSON *secrets = NULL;
    const dayfly_ceiling *ceiling;

    TRY(egress_compose_change(change, &secrets, &ceiling, egress, last_error()));
    if (ceiling)
        ceiling_clamp_change(&ceiling->limits, change);
    return secrets ? send_with_secrets(sandbox, change, secrets, last_error())
                   : egress_send_change(sandbox, change, last_error());
}

struct shown {
    struct dayfly_egress_info info;
    json_t *allow, *deny, *secrets;
    bool cut_off;
};

#define IN_SHOWN(member) offsetof(struct shown, member)

static const struct field rule_fields[] = {
    {"mode", FIELD_STRING, IN_SHOWN(info.mode), true, 1, KIB},
    {"allow", FIELD_STRINGS, IN_SHOWN(allow), .max = POLICY_SIZE_MAX},
    {"deny", FIELD_STRINGS, IN_SHOWN(deny), .max = POLICY_SIZE_MAX},
    {0},
};

static const struct field shown_fields[] = {
    {"", FIELD_TABLE, .fields = rule_fields},
    {"secrets", FIELD_STRINGS, IN_SHOWN(secrets), .max = POLICY_SIZE_MAX},
    {"proxy", FIELD_STRING, IN_SHOWN(info.proxy), true, 0, KIB},
    {"rate", FIELD_NUMBER, IN_SHOWN(info.rate), .max = INT64_MAX},
    {"quota", FIELD_NUMBER, IN_SHOWN(info.quota), .max = INT64_MAX},
    {"address", FIELD_STRING, IN_SHOWN(info.address), true, 1, KIB},
    {"sent_bytes", FIELD_NUMBER, IN_SHOWN(info.sent_bytes), .max = INT64_MAX},
    {"received_bytes", FIELD_NUMBER, IN_SHOWN(info.received_bytes), .max = INT64_MAX},
    {"gateway_pid", FIELD_NUMBER, IN_SHOWN(info.gateway_pid), .max = INT64_MAX},
    {"cut_off", FIELD_BOOL, IN_SHOWN(cut_off)},
    {0},
};

static int report_shown(struct shown *shown, dayfly_egress_fn *report, void *context,
                        struct error *err)
{
    AUTO_FREE const char **allow = json_borrow_strings(shown->allow);
    AUTO_FREE const char **deny = json_borrow_strings(shown->deny);
    AUTO_FREE const char **secrets = json_borrow_strings(shown->secrets);

    if (!allow || !deny || !secrets)
        return error_set(err, ENOMEM, "out of memory");

    struct dayfly_egress_info info = shown->info;
    info.allow = allow;
    info.deny = deny;
    info.secrets = secrets;
    info.cut_off = shown->cut_off;
    return api_check_callback(report(context, &info), err);
}

/* Asking for the address makes the sandbox's network, if its guest has not yet needed one. */
static int inspect(dayfly_sandbox *sandbox, bool with_address, dayfly_egress_fn *report,
                   void *context)
{
    struct error *err = last_error();
    AUTO(fd_list_close) struct fd_list sent = {0};
    struct keeper_call call = {"show_egress", json_pack("{sb}", "without_address", !with_address),
                               .answer_fds = &sent};
    AUTO_JSON *answer = sandbox_ask(sandbox, call, err);
    struct shown shown = {0};

    if (!answer ||
        json_object_update_new(answer, policy_unpack(sent.count ? sent.fds[0] : -1, err)) < 0)
        return -1;
    TRY(json_read_known(answer, shown_fields, &shown, err));
    return report_shown(&shown, report, context, err);
}

int dayfly_egress_inspect(dayfly_sandbox *sandbox, dayfly_egress_fn *report, void *context)
{
    return inspect(sandbox, true, report, context);
}

int dayfly_egress_rules(dayfly_sandbox *sandbox, dayfly_egress_fn *report, void *context)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    struct shown shown = {{.proxy = "", .address = ""}};
    struct error *err = last_error();

    if (!sandbox->dormant)
        return inspect(sandbox, false, report, context);
    TRY(dormant_read_manifest(&manifest, sandbox->id.text, err));
    TRY(json_read_known(manifest.policy, rule_fields, &shown, err));
    return report_shown(&shown, report, context, err);
}

static int load_policy(struct policy *policy, const struct dayfly_egress *egress)
{
    AUTO_JSON *document = json_pack("{ss}", "mode", "public");

    TRY(egress_compose_change(document, NULL, &(const dayfly_ceiling *){NULL}, egress,
                              last_error()));
    return policy_load(policy, document, last_error());
}

dayfly_ceiling *dayfly_ceiling_make(const struct dayfly_egress *widest,
                                    const char *const *private_rules, uint64_t flags)
{
    struct dayfly_egress private = {sizeof private, DAYFLY_EGRESS_ALLOWED, private_rules};
    dayfly_ceiling *ceiling = api_allocate(sizeof *ceiling);

    if (!ceiling || api_check_flags(flags, DAYFLY_CEILING_ALLOW_PROXIES, last_error()) < 0 ||
        load_policy(&ceiling->limits.policy, widest) < 0 ||
        load_policy(&ceiling->limits.private, &private) < 0) {
        dayfly_ceiling_free(ceiling);
        return NULL;
    }
    ceiling->limits.allows_proxies = flags & DAYFLY_CEILING_ALLOW_PROXIES;
    return ceiling;
}

void dayfly_ceiling_free(dayfly_ceiling *ceiling)
{
    if (!ceiling)
        return;
    policy_free(&ceiling->limits.policy);
    policy_free(&ceiling->limits.private);
    free(ceiling);
}

struct tightening {
    const dayfly_ceiling *ceiling;
    json_t *change; /* stays NULL if the policy is within the ceiling */
};

/* The inspected policy lacks the proxy's password, so the change includes the proxy only if the
 * ceiling alters it. */
static int tighten(void *context, const struct dayfly_egress_info *info)
{
    struct tightening *tightening = context;
    AUTO_JSON *policy =
        json_pack("{ss so so ss sI sI}", "mode", info->mode, "allow",
                  json_from_strings(info->allow), "deny", json_from_strings(info->deny), "proxy",
                  info->proxy, "rate", (json_int_t)info->rate, "quota", (json_int_t)info->quota);
    AUTO_JSON *clamped = json_deep_copy(policy);

    ceiling_clamp(&tightening->ceiling->limits, clamped);
    if (json_equal(policy, clamped))
        return 0;
    if (json_equal(json_object_get(policy, "proxy"), json_object_get(clamped, "proxy")))
        json_object_del(clamped, "proxy");
    tightening->change = json_incref(clamped);
    return 0;
}

int dayfly_ceiling_apply(const dayfly_ceiling *ceiling, dayfly_sandbox *sandbox)
{
    struct tightening tightening = {ceiling};

    TRY(inspect(sandbox, false, tighten, &tightening));

    AUTO_JSON *change = tightening.change;
    return change ? egress_send_change(sandbox, change, last_error()) : 0;
}
