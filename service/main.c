/* dayflyd: the HTTP service. This file turns its flags into the broker's settings. */
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/egress.h"
#include "jailer/oom.h"
#include "sandbox/egress.h"
#include "service/broker/broker.h"
#include "service/broker/call.h"
#include "service/broker/credentials.h"
#include "service/broker/storage.h"
#include "service/broker/upkeep.h"
#include "service/nomad/cluster.h"
#include "service/wire/listener.h"
#include "store/home.h"
#include "store/location.h"

static const char *address = "127.0.0.1:7878", *to_prepare = "base,agent,browser";
static const char *public_url, *preview_url, *nomad_url, *store_url;
static struct list aliases, private_rules;
static bool no_previews;

static const struct verb verb_daemon;

static int load_policy(struct policy *policy, const struct dayfly_egress *egress, struct error *err)
{
    AUTO_JSON *document = json_pack("{ss}", "mode", "public");

    TRY(egress_compose_change(document, egress, err));
    return policy_load(policy, document, err);
}

static int settle_ceiling(const struct dayfly_egress *egress, struct error *err)
{
    struct dayfly_egress private = {sizeof private, DAYFLY_EGRESS_ALLOWED, private_rules.items};

    TRY(load_policy(&settings.ceiling.policy, egress, err));
    TRY(load_policy(&settings.ceiling.private, &private, err));
    egress_set_ceiling(&settings.ceiling);
    return 0;
}

static int settle_templates(struct error *err)
{
    static struct list names;
    static char text[4 * KIB];

    bool fits = text_copy(text, sizeof text, strcmp(to_prepare, "none") == 0 ? "" : to_prepare);
    char *rest = text[0] ? text : NULL;

    while (rest && names.count < REPEATS_MAX)
        names.items[names.count++] = strsep(&rest, ",");
    if (rest || !fits)
        return error_set(err, E2BIG, "--prepare takes at most %d names, in 4 KiB", REPEATS_MAX);
    settings.prepare = names.items;

    for (size_t i = 0; i < aliases.count; i++) {
        const char *target = strchr(aliases.items[i], '=');

        if (!target || target == aliases.items[i])
            return error_set(err, EINVAL, "--alias takes FROM=TO, not \"%s\"", aliases.items[i]);
        TRY(home_check_name(target + 1, "template", err));
    }
    settings.aliases = aliases.items;
    return templates_open(err);
}

static int settle_urls(const char *own_url, struct error *err)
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

static int settle_cluster(struct error *err)
{
    static char nomad[URL_SIZE], store[LOCATION_URL_MAX + 1];
    struct location location;

    if (!nomad_url)
        return store_url ? error_set(err, EINVAL, "--store is for a cluster, so it needs --nomad")
                         : 0;
    if (strchr(nomad_url, '@'))
        return error_set(err, EINVAL, "--nomad takes no credentials; set NOMAD_TOKEN");
    TRY(listener_clean_url(nomad_url, nomad, err));
    settings.nomad_url = nomad;
    if (settings.peer_port < IPPORT_RESERVED || settings.peer_port > UINT16_MAX)
        return error_set(err, EINVAL, "--peer-port takes a port from %d to %d", IPPORT_RESERVED,
                         UINT16_MAX);
    if (!store_url)
        return 0;

    size_t length = strlen(store_url);
    if (!text_format(store, sizeof store - HOME_NAME_MAX, "%s%s", store_url,
                     length > 0 && store_url[length - 1] == '/' ? "" : "/"))
        return error_set(err, EINVAL, "--store is too long");
    if (location_parse(&location, store, "any", err) < 0)
        return error_wrap(err, "--store");
    store[strlen(store) - 1] = '\0';
    settings.store_url = store;
    return 0;
}

/* Two services would each count their own quotas. The lock lasts as long as any of our processes.
 */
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

static int start(const struct dayfly_egress *egress, struct error *err)
{
    char url[URL_SIZE];

    TRY(settle_ceiling(egress, err));
    TRY(settle_templates(err));
    TRY(settle_cluster(err));
    TRY(take_home(err));

    AUTO_CLOSE int listener = listener_open(address, url, err);
    TRY(listener);
    TRY(settle_urls(url, err));
    TRY(records_open(err));
    TRY(usage_open(err));
    TRY(storage_open(err));
    TRY(upkeep_enforce_ceiling(err));
    TRY(credentials_load_secret(settings.secret, err));
    /* In a cluster a first key would be printed into Nomad's logs. */
    TRY(settings.nomad_url ? cluster_join(err) : credentials_make_first_key(url, err));
    printf("listening on %s\n", url);
    fflush(stdout);
    return broker_run(listener, err);
}

static int serve(char **operands)
{
    const struct dayfly_egress *egress = egress_from_flags(&verb_daemon);

    (void)operands;
    if (!egress)
        return EXIT_DAYFLY;
    return start(egress, last_error()) < 0 ? fail_with_library_error() : EXIT_SUCCESS;
}

static const struct verb verb_daemon = {
    "serve",
    "Offer sandboxes over HTTP",
    "",
    "The first start prints an API key. The flags of an egress policy set a ceiling: it is the\n"
    "default, and no request can pass it. Sandboxes outlive the service.",
    "dayfly serve --alias ubuntu-24.04=agent --deny example.com",
    (const struct flag[]){
        {"listen", FLAG_TEXT, &address, "ADDRESS", "HOST:PORT (default 127.0.0.1:7878)"},
        {"prepare", FLAG_TEXT, &to_prepare, "LIST",
         "templates to build and bake, or none (default base,agent,browser)"},
        {"alias", FLAG_LIST, &aliases, "FROM=TO", "let requests call a template by another name"},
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
        {"audit-log", FLAG_TEXT, &settings.audit_path, "FILE",
         "(default /var/lib/dayfly/service/audit.log)"},
        {"nomad", FLAG_TEXT, &nomad_url, "URL", "of this host's Nomad client, to join a cluster"},
        {"store", FLAG_TEXT, &store_url, "URL",
         "the folder that a cluster's forks and templates go through"},
        {"peer-port", FLAG_COUNT, &settings.peer_port, "PORT",
         "on which its nodes call each other (default 7879)"},
        {"allow-open-nomad", FLAG_SWITCH, &settings.allows_open_nomad, NULL,
         "join even if anyone can read the cluster's key there"},
        {"allow-private", FLAG_LIST, &private_rules, "RULE",
         "private addresses that requests may allow"},
        {"allow-proxies", FLAG_SWITCH, &settings.ceiling.allows_proxies, NULL,
         "requests may name a proxy, which the host then connects to"},
        {0},
    },
    .shared_flags = new_egress_flags,
    .run = serve,
};

int main(int argc, char **argv)
{
    log_init("dayflyd", LOG_INFO);
    json_seed();
    oom_protect_self();
    return verb_invoke(&verb_daemon, argv + (argc > 0));
}
