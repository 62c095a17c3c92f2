#include "cli/egress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"

static struct dayfly_egress egress = DAYFLY_OPTIONS(dayfly_egress);
static struct list allowed, allow_files, denied, no_longer_denied;
static const char *mode;
static bool clear_deny, wants_json, follow;

/* clang-format off */
#define POLICY_FLAGS                                                                            \
    {"egress", FLAG_TEXT, &mode, "MODE",                                                        \
     "public (the default): the internet and nothing private; or none"},                        \
    {"allow", FLAG_LIST, &allowed, "RULE",                                                      \
     "deny all but a name, *.name, address or CIDR, with an optional :port"},                   \
    {"allow-file", FLAG_LIST, &allow_files, "FILE", "the same, with a rule on each line"},      \
    {"deny", FLAG_LIST, &denied, "RULE", "deny this, whatever allows it"},                      \
    {"proxy", FLAG_TEXT, &egress.proxy, "URL",                                                  \
     "send all TCP through an http:// or socks5:// proxy"},                                     \
    {"egress-rate", FLAG_BYTES, &egress.rate, "BYTES", "the most each second, such as 500K"},   \
    {"egress-quota", FLAG_BYTES, &egress.quota, "BYTES", "the most in all, such as 2G"}
/* clang-format on */

const struct flag new_egress_flags[] = {POLICY_FLAGS, {0}};

const struct flag egress_flags[] = {
    POLICY_FLAGS,
    {"remove-deny", FLAG_LIST, &no_longer_denied, "RULE",
     "remove a denial that it has or inherits"},
    {"clear-deny", FLAG_SWITCH, &clear_deny, NULL, "remove all such denials"},
    {0},
};

const struct dayfly_egress *egress_from_flags(const struct verb *verb)
{
    if (mode && strcmp(mode, "public") != 0 && strcmp(mode, "none") != 0) {
        fail_with_usage(verb, "--egress takes public or none, not \"%s\"", mode);
        return NULL;
    }
    if (mode)
        egress.mode = strcmp(mode, "none") == 0 ? DAYFLY_EGRESS_NONE : DAYFLY_EGRESS_PUBLIC;
    if (egress.proxy && strcmp(egress.proxy, "none") == 0)
        egress.proxy = "";
    egress.allow = allowed.items;
    egress.allow_files = allow_files.items;
    egress.deny = denied.items;
    egress.remove_deny = no_longer_denied.items;
    egress.clear_deny = clear_deny;
    return &egress;
}

bool egress_is_given(void)
{
    return mode || allowed.count + allow_files.count + denied.count + no_longer_denied.count > 0 ||
           clear_deny || egress.proxy || egress.rate || egress.quota;
}

static int set(char **operands)
{
    if (!egress_from_flags(&verb_egress_set))
        return EXIT_DAYFLY;
    if (!egress_is_given())
        return fail_with_usage(&verb_egress_set, "no option says what to change");

    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    return !sandbox || dayfly_egress_set(sandbox, &egress) < 0 ? fail_with_library_error()
                                                               : EXIT_SUCCESS;
}

const struct verb verb_egress_set = {
    "egress set",
    "Change a sandbox's egress policy, and cut what it now denies",
    "ID",
    "--egress, --allow and --allow-file replace the rules that allow. --deny adds a denial, which\n"
    "stays until --remove-deny or --clear-deny removes it.\n"
    "The proxy, the rate and the quota stay unless they are named; \"none\" clears each.",
    "dayfly egress set \"$id\" --allow example.com --allow '*.example.com:443'",
    .shared_flags = egress_flags,
    .least = 1,
    .most = 1,
    .run = set,
};

static json_t *json_limit(uint64_t limit)
{
    return limit ? json_integer((json_int_t)limit) : json_null();
}

static void print_rules(const char *title, const char *const *rules)
{
    for (; *rules; rules++)
        printf("%-9s %s\n", title, *rules);
}

static int show_info(void *context, const struct dayfly_egress_info *info)
{
    (void)context;
    if (wants_json) {
        print_json(json_pack("{ss so so ss? so so ss sI sI sI sb}", "mode", info->mode, "allow",
                             json_from_strings(info->allow), "deny", json_from_strings(info->deny),
                             "proxy", info->proxy[0] ? info->proxy : NULL, "rate",
                             json_limit(info->rate), "quota", json_limit(info->quota), "address",
                             info->address, "sent_bytes", (json_int_t)info->sent_bytes,
                             "received_bytes", (json_int_t)info->received_bytes, "gateway_pid",
                             (json_int_t)info->gateway_pid, "cut_off", info->cut_off));
        return 0;
    }
    printf("mode      %s%s\n", info->mode, info->cut_off ? ", but cut off; its log says why" : "");
    print_rules("allow", info->allow);
    print_rules("deny", info->deny);
    if (info->proxy[0])
        printf("proxy     %s\n", info->proxy);
    if (info->rate)
        printf("rate      %" PRIu64 " bytes each second\n", info->rate);
    if (info->quota)
        printf("quota     %" PRIu64 " bytes\n", info->quota);
    printf("address   %s\ntraffic   %s sent, %s received\n", info->address,
           brief_bytes(info->sent_bytes).text, brief_bytes(info->received_bytes).text);
    return 0;
}

static int show(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open(operands[0]);

    return !sandbox || dayfly_egress_inspect(sandbox, show_info, NULL) < 0
               ? fail_with_library_error()
               : EXIT_SUCCESS;
}

const struct verb verb_egress_show = {
    "egress show",
    "Show a sandbox's egress policy and its traffic",
    "ID",
    NULL,
    "dayfly egress show \"$id\"",
    (const struct flag[]){{"json", FLAG_SWITCH, &wants_json, NULL, "print JSON"}, {0}},
    .least = 1,
    .most = 1,
    .run = show,
};

static const char *unless_empty(const char *text)
{
    return text[0] ? text : NULL;
}

static void print_event_as_json(const struct dayfly_event *event, const char *verdict, bool counts)
{
    json_auto_t *line = json_pack(
        "{sI ss ss* ss* ss* ss* so* so* so* ss*}", "time_ms", (json_int_t)event->time_ms, "event",
        event->kind, "verdict", unless_empty(verdict), "protocol", unless_empty(event->protocol),
        "name", unless_empty(event->name), "address", unless_empty(event->address), "port",
        event->port ? json_integer((json_int_t)event->port) : NULL, "sent",
        counts ? json_integer((json_int_t)event->sent) : NULL, "received",
        counts ? json_integer((json_int_t)event->received) : NULL, "reason",
        unless_empty(event->reason));

    json_dumpf(line, stdout, 0);
}

static int print_event(void *context, const struct dayfly_event *event)
{
    const char *verdict = strcmp(event->kind, "notice") == 0 ? ""
                          : event->denied                    ? "denied"
                                                             : "allowed";
    const char *const parts[] = {event->protocol, event->name, event->address};
    bool counts = strcmp(event->kind, "close") == 0;

    (void)context;
    if (wants_json) {
        print_event_as_json(event, verdict, counts);
    } else {
        printf("%s %-7s %-7s", brief_date(event->time_ms / 1000).text, event->kind, verdict);
        for (size_t i = 0; i < ARRAY_LEN(parts); i++)
            printf("%s%s", parts[i][0] ? " " : "", parts[i]);
        if (event->port)
            printf(":%" PRIu64, event->port);
        if (counts)
            printf(", %" PRIu64 " bytes sent, %" PRIu64 " received", event->sent, event->received);
        if (event->reason[0])
            printf(" (%s)", event->reason);
    }
    putchar('\n');
    return follow ? fflush(stdout) : 0;
}

static int show_log(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open(operands[0]);

    if (!sandbox ||
        dayfly_egress_log(sandbox, follow ? DAYFLY_LOG_FOLLOW : 0, print_event, NULL) < 0)
        return fail_with_library_error();
    return EXIT_SUCCESS;
}

const struct verb verb_egress_log = {
    "egress log",
    "Show what a sandbox looked up, and what was allowed and denied",
    "ID",
    NULL,
    "dayfly egress log --follow \"$id\"",
    (const struct flag[]){
        {"follow", FLAG_SWITCH, &follow, NULL, "go on until the sandbox ends", 'f'},
        {"json", FLAG_SWITCH, &wants_json, NULL, "print JSON lines"},
        {0},
    },
    .least = 1,
    .most = 1,
    .run = show_log,
};
