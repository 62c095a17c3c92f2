/* dayflyd: the HTTP service. This file turns its flags into the broker's settings. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "base/log.h"
#include "base/text.h"
#include "base/verb.h"
#include "jailer/oom.h"
#include "net/policy_flags.h"
#include "service/broker/broker.h"
#include "service/broker/metrics.h"
#include "service/broker/storage.h"
#include "service/nomad/cluster.h"
#include "service/wire/crossings.h"
#include "service/wire/listener.h"

static const char *address = "127.0.0.1:7878", *to_prepare = "base,agent,browser,code-interpreter";
static const char *public_url, *preview_url;
static const char *const *private_rules;
static struct dayfly_egress widest = DAYFLY_OPTIONS(dayfly_egress);
static uint64_t ceiling_flags;
static bool no_previews;

static int choose_templates(struct error *err)
{
    static const char *names[FLAG_REPEATS_MAX + 1];
    static char text[4 * KIB];

    bool fits = text_copy(text, sizeof text, strcmp(to_prepare, "none") == 0 ? "" : to_prepare);
    char *rest = text[0] ? text : NULL;

    for (size_t i = 0; rest && i < FLAG_REPEATS_MAX; i++)
        names[i] = strsep(&rest, ",");
    if (rest || !fits)
        return error_set(err, E2BIG, "--prepare takes at most %d names, in 4 KiB",
                         FLAG_REPEATS_MAX);
    settings.prepare = names;

    for (const char *const *alias = settings.aliases; alias && *alias; alias++) {
        const char *target = strchr(*alias, '=');

        if (!target || target == *alias)
            return error_set(err, EINVAL, "--alias takes FROM=TO, not \"%s\"", *alias);
        TRY(home_check_name(target + 1, "template", err));
    }
    return templates_open(err);
}

static int choose_urls(const char *own_url, struct error *err)
{
    static char public[URL_SIZE], preview[URL_SIZE];

    if (public_url)
        TRY(listener_clean_url(public_url, public, err));
    if (preview_url || public_url)
        TRY(listener_clean_url(preview_url ?: public_url, preview, err));
    else
        text_format(preview, sizeof preview, "http://localhost%s", strrchr(own_url, ':'));

    char *separator = strstr(preview, "://");
    *separator = '\0';
    settings.public_url = public;
    settings.preview_scheme = preview;
    settings.preview_authority = no_previews ? "" : separator + strlen("://");
    return 0;
}

/* Locks the service's directory, because two services would each count their own quotas. The lock
 * is held until the last of the service's processes exits. */
static int take_home(struct error *err)
{
    static char audit_path[PATH_MAX];
    int home = home_open(HOME_SERVICE, err);

    TRY(home);
    home_path(HOME_SERVICE, audit_path);
    for (int tries = 0; flock(home, LOCK_EX | LOCK_NB) < 0; usleep(20000)) {
        if (++tries == 100)
            return error_set(err, EBUSY, "another dayflyd is using %s", audit_path);
    }
    text_append(audit_path, sizeof audit_path, "/audit.log");
    settings.audit_path = settings.audit_path ?: audit_path;
    return 0;
}

static int serve(char **operands)
{
    struct error *err = last_error();
    char url[URL_SIZE];

    (void)operands;
    settings.placement = &local_placement;
    if (!(settings.ceiling = dayfly_ceiling_make(&widest, private_rules, ceiling_flags)))
        return -1;
    TRY(choose_templates(err));
    TRY(cluster_choose(err));
    TRY(take_home(err));

    AUTO_CLOSE int listener = listener_open(address, url, err);
    TRY(listener);
    TRY(choose_urls(url, err));
    TRY(audit_open(err));
    TRY(metrics_open(err));
    TRY(usage_open());
    TRY(storage_open());
    TRY(upkeep_enforce_ceiling());
    TRY(credentials_load_secret(err));
    TRY(settings.placement->start(url, err));
    printf("listening on %s\n", url);
    fflush(stdout);
    return broker_run(listener, err);
}

static const struct verb verb_daemon = {
    "serve",
    "",
    serve,
    "Offer sandboxes over HTTP",
    "dayfly serve --alias ubuntu-24.04=agent --deny example.com",
    "The first start prints an API key. The flags of an egress policy set a ceiling: it is the\n"
    "default, and no request can pass it. Sandboxes outlive the service.",
    (const struct flag[]){
        {"listen", FLAG_TEXT, &address, "ADDRESS", "HOST:PORT (default 127.0.0.1:7878)"},
        {"prepare", FLAG_TEXT, &to_prepare, "LIST",
         "templates to prepare, or none (default base,agent,browser,code-interpreter)"},
        {"alias", FLAG_LIST, &settings.aliases, "FROM=TO",
         "let requests call a template by another name"},
        {"idle", FLAG_DURATION, &settings.idle_ms, "S",
         "until a persistent sandbox with no call hibernates (default 5m)"},
        {"max-sandboxes", FLAG_COUNT, &settings.sandboxes_max, "N",
         "that are awake on the host (default 1000)"},
        {"reserve", FLAG_SIZE, &settings.memory_reserve_mib, "SIZE",
         "start none while less memory is available (default 256M)"},
        {"public-url", FLAG_TEXT, &public_url, "URL",
         "at which a reverse proxy offers the service"},
        {"preview-url", FLAG_TEXT, &preview_url, "URL",
         "whose subdomains are previews (default: that, or localhost)"},
        {"no-id-previews", FLAG_SWITCH, &settings.no_id_previews, NULL,
         "serve only signed preview URLs, and not PORT-ID"},
        {"no-previews", FLAG_SWITCH, &no_previews, NULL, "serve no preview URLs"},
        CROSSING_FLAGS(settings.closed_crossings),
        {"audit-log", FLAG_TEXT, &settings.audit_path, "FILE",
         "(default /var/lib/dayfly/service/audit.log)"},
        FLAGS_OF(cluster_flags),
        {"allow-private", FLAG_LIST, &private_rules, "RULE",
         "private addresses that requests may allow"},
        {"allow-proxies", FLAG_BIT, &ceiling_flags, NULL,
         "requests may name a proxy, which the host then connects to",
         .number = DAYFLY_CEILING_ALLOW_PROXIES},
        POLICY_FLAGS(widest),
        {0},
    },
};

int main(int argc, char **argv)
{
    log_init("dayflyd", LOG_INFO);
    json_seed();
    /* Otherwise each worker would read the time zone's file for its line of the audit log. */
    tzset();
    oom_protect_self();
    return verb_invoke(&verb_daemon, argv + (argc > 0));
}
