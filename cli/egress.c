#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "net/policy_flags.h"

static uint64_t flags;

struct dayfly_egress egress = DAYFLY_OPTIONS(dayfly_egress);
const struct flag build_egress_flags[] = {POLICY_FLAGS(egress), DENIAL_FLAGS(egress), {0}};
const struct flag egress_flags[] = {FLAGS_OF(build_egress_flags), FLAGS_OF(secret_flags), {0}};

bool egress_is_given(void)
{
    return memcmp(&egress, &(struct dayfly_egress){sizeof egress}, sizeof egress) != 0;
}

static int set(char **operands)
{
    if (!egress_is_given())
        return verb_refuse("no option says what to change");

    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    return sandbox ? dayfly_egress_set(sandbox, &egress) : -1;
}

const struct verb verb_egress_set = {
    "egress set",
    "ID",
    set,
    "Change a sandbox's egress policy, and cut what it now denies",
    "dayfly egress set \"$id\" --allow example.com --allow '*.example.com:443'",
    "--egress, --allow and --allow-file replace the rules that allow. --deny adds a denial, which\n"
    "stays until --remove-deny or --clear-deny removes it.\n"
    "The proxy, the rate and the quota stay unless they are named; \"none\" clears each.",
    egress_flags,
};

static const char *unless_empty(const char *text)
{
    return text[0] ? text : NULL;
}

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
        print_json(json_pack("{ss so so ss? so so ss sI sI sI sb so}", "mode", info->mode, "allow",
                             json_from_strings(info->allow), "deny", json_from_strings(info->deny),
                             "proxy", unless_empty(info->proxy), "rate", json_limit(info->rate),
                             "quota", json_limit(info->quota), "address", info->address,
                             "sent_bytes", (json_int_t)info->sent_bytes, "received_bytes",
                             (json_int_t)info->received_bytes, "gateway_pid",
                             (json_int_t)info->gateway_pid, "cut_off", info->cut_off, "secrets",
                             json_from_strings(info->secrets)));
        return 0;
    }
    printf("mode      %s%s\n", info->mode, info->cut_off ? ", but cut off; its log says why" : "");
    print_rules("allow", info->allow);
    print_rules("deny", info->deny);
    print_rules("secret", info->secrets);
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

    return sandbox ? dayfly_egress_inspect(sandbox, show_info, NULL) : -1;
}

const struct verb verb_egress_show = {
    "egress show",
    "ID",
    show,
    "Show a sandbox's egress policy and its traffic",
    "dayfly egress show \"$id\"",
    .flags = json_flags,
};

static void print_event_as_json(const struct dayfly_event *event, const char *verdict, bool counts)
{
    AUTO_JSON *line =
        json_pack("{sI ss ss* ss* ss* ss* so* so* so* ss* ss* ss* ss*}", "time_ms",
                  (json_int_t)event->time_ms, "event", event->kind, "verdict",
                  unless_empty(verdict), "protocol", unless_empty(event->protocol), "name",
                  unless_empty(event->name), "address", unless_empty(event->address), "port",
                  event->port ? json_integer((json_int_t)event->port) : NULL, "sent",
                  counts ? json_integer((json_int_t)event->sent) : NULL, "received",
                  counts ? json_integer((json_int_t)event->received) : NULL, "reason",
                  unless_empty(event->reason), "secret", unless_empty(event->secret), "method",
                  unless_empty(event->method), "path", unless_empty(event->path));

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
        if (event->method[0])
            printf(" %s %s", event->method, event->path);
        if (event->secret[0])
            printf(", with the secret %s", event->secret);
        if (counts)
            printf(", %" PRIu64 " bytes sent, %" PRIu64 " received", event->sent, event->received);
        if (event->reason[0])
            printf(" (%s)", event->reason);
    }
    putchar('\n');
    return flags & DAYFLY_LOG_FOLLOW ? fflush(stdout) : 0;
}

static int show_log(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open(operands[0]);

    return sandbox ? dayfly_egress_log(sandbox, flags, print_event, NULL) : -1;
}

const struct verb verb_egress_log = {
    "egress log",
    "ID",
    show_log,
    "Show what a sandbox looked up, and what was allowed and denied",
    "dayfly egress log --follow \"$id\"",
    .flags =
        (const struct flag[]){
            {"follow", FLAG_BIT, &flags, NULL, "go on until the sandbox ends", 'f',
             DAYFLY_LOG_FOLLOW},
            {"json", FLAG_SWITCH, &wants_json, NULL, "print JSON lines"},
            {0},
        },
};
