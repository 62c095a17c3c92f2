/* dayfly-browse, the program that "dayfly browse" executes. It shows one sandbox's browser without
 * the service. It starts a front, and plays the broker for the calls that the view page makes. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "base/verb.h"
#include "net/policy_flags.h"
#include "service/broker/browser.h"
#include "service/broker/front_process.h"
#include "service/wire/crossings.h"
#include "service/wire/listener.h"

#define NAVIGATION_TIMEOUT_MS 120000
#define CALL_TIMEOUT_MS 5000
#define ACCEPTED "HTTP/1.1 204"

static struct dayfly_egress egress = DAYFLY_OPTIONS(dayfly_egress);
static struct dayfly_create_options creation = {sizeof creation, DAYFLY_CREATE_ATTACHED,
                                                .ttl_ms = DAYFLY_TTL_NONE,
                                                .progress = verb_print_progress, .egress = &egress};
static const char *address = "127.0.0.1:0";

/* Tells the guest's browser to open `url`. Only the status of the guest's response is read. */
static int navigate(dayfly_sandbox *sandbox, const char *url, struct error *err)
{
    AUTO_JSON *events = json_pack("[{ss ss}]", "type", "navigate", "url", url);
    AUTO_FREE char *body = json_dumps(events, JSON_COMPACT);
    char status[sizeof ACCEPTED] = "";

    if (!body)
        return error_set(err, EINVAL, "the URL is not UTF-8");

    AUTO_CLOSE int viewer = dayfly_connect(sandbox, BROWSER_VIEW_PORT);
    if (viewer < 0)
        return error_hint(err, "only the template \"browser\", and what comes from it, has one");
    if (dprintf(viewer, "POST /input HTTP/1.1\r\nX-Viewer: person\r\nContent-Length: %zu\r\n\r\n%s",
                strlen(body), body) < 0 ||
        io_wait(viewer, POLLIN, deadline_in_ms(NAVIGATION_TIMEOUT_MS)) < 0 ||
        read(viewer, status, sizeof status - 1) < 0 || strcmp(status, ACCEPTED) != 0)
        return error_set(err, EIO, "the browser does not take that URL");
    return 0;
}

/* Admits a call of the view page, and reads its request. */
static int admit(struct call *call, struct error *err)
{
    AUTO_JSON *opening = link_receive_json(&call->link, LINK_CALL, LINK_CALL_MAX, err);
    const struct operation *operation = operation_find(json_get_string(opening, "op") ?: "");

    if (!operation || !browser_admits(operation->id, json_get_string(opening, "id") ?: "", ""))
        return error_set(err, FAULT_NOT_FOUND, "there is no such page");
    call->operation = operation;
    TRY(link_send(&call->link, LINK_ACCEPT, NULL, 0, err));
    if (!(call->body = link_receive_json(&call->link, LINK_BODY, LINK_CALL_MAX, err)))
        return -1;
    return operation_read_request(operation, call->body, &call->request, err);
}

static void answer(dayfly_sandbox *sandbox, int fd)
{
    struct call call = {{fd, .socket = -1}, .sandbox = sandbox};
    struct error *err = last_error();

    link_set_timeout(&call.link, CALL_TIMEOUT_MS);
    if (admit(&call, err) < 0 ||
        (call.operation->id == OP_DENIAL ? call_denial : call_view)(&call) < 0)
        link_refuse(fd, err);
    else if (call.result)
        link_send_json(&call.link, LINK_END, call.result, err);
    json_decref(call.body);
    request_free(&call.request);
    link_close(&call.link);
}

static int show(dayfly_sandbox *sandbox, int listener, const char *site, struct error *err)
{
    AUTO_CLOSE int calls = front_start(listener, &(pid_t){0}, err);
    TRY(calls);

    AUTO_CLOSE int signals = io_catch_signals((int[]){SIGTERM, SIGINT, 0});
    printf("%s/view/%s/\n", site, browser_token(OP_VIEW, "").text);
    if (signals < 0 || fflush(stdout) != 0)
        return error_errno(err, "cannot print the page's URL");
    log_info("to watch without driving, open %s/watch/%s/", site,
             browser_token(OP_WATCH_BROWSER, "").text);
    while (calls >= 0) {
        struct pollfd waits[] = {
            {signals, POLLIN}, {dayfly_wait_fd(sandbox), POLLIN}, {calls, POLLIN}};

        poll(waits, ARRAY_LEN(waits), -1);
        if (waits[0].revents)
            return dayfly_kill(sandbox);
        if (waits[1].revents)
            return dayfly_wait(sandbox);

        int link = waits[2].revents ? front_take_call(&calls) : -1;
        if (link >= 0)
            answer(sandbox, link);
    }
    return error_set(err, EIO, "the page's server has ended");
}

static int run(char **operands)
{
    const char *url = operands[0];
    struct error *err = last_error();
    char site[URL_SIZE];

    if (url && !text_is_web_url(url))
        return verb_refuse("the URL must start with http:// or https://");
    if (!creation.template_name && !creation.snapshot)
        creation.template_name = "browser";
    signal(SIGPIPE, SIG_IGN);

    AUTO_CLOSE int listener = listener_open(address, site, err);
    TRY(listener);
    /* The secret serves one sandbox, so the tokens need no id. */
    if (io_random(settings.secret, sizeof settings.secret) < 0)
        return error_errno(err, "cannot make a token");
    settings.public_url = settings.preview_authority = "";

    AUTO_HANDLE *sandbox = dayfly_create(&creation);
    if (!sandbox || (url && navigate(sandbox, url, err) < 0))
        return -1;
    return show(sandbox, listener, site, err);
}

static const struct verb verb_browse = {
    "browse",
    "[URL]",
    run,
    "Watch and drive a browser in a fresh sandbox",
    "dayfly browse https://example.com",
    "It prints the address of a page to open in your own browser, which gets only pixels and "
    "text.\n"
    "Whoever has that address drives the browser. Ctrl-C destroys the sandbox.",
    (const struct flag[]){
        {"listen", FLAG_TEXT, &address, "ADDRESS", "HOST:PORT (default: a free port of 127.0.0.1)"},
        {"template", FLAG_TEXT, &creation.template_name, "NAME", "the template (default browser)"},
        {"from", FLAG_TEXT, &creation.snapshot, "NAME", "a snapshot, in place of a template"},
        {"ttl", FLAG_DURATION, &creation.ttl_ms, "S", "destroy it after S seconds"},
        CROSSING_FLAGS(settings.closed_crossings),
        POLICY_FLAGS(egress),
        DENIAL_FLAGS(egress),
        {0},
    },
};

int main(int argc, char **argv)
{
    log_init("dayfly", LOG_INFO);
    return verb_invoke(&verb_browse, argv + (argc > 0));
}
