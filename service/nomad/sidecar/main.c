/* dayfly-sidecar runs a thread for each request and for each call from a peer. See protocol.h. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/message.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "service/nomad/sidecar/joining.h"
#include "service/nomad/sidecar/nomad.h"
#include "service/nomad/sidecar/protocol.h"
#include "service/wire/listener.h"

#define STACK_SIZE (512 * KIB)
/* The limit on connections that have not yet proved that they have the key. Any more wait in the
 * kernel's backlog. */
#define HANDSHAKES_MAX 256
#define CROWDED_RETRY_MS 10

struct task {
    struct link link;
    json_t *request; /* NULL for a peer's connection, which is then the link's descriptor */
};

static const char *port;
static bool allows_open_nomad;
static json_t *self; /* NULL until this node has joined the cluster */
static int listener = -1;
static atomic_int handshakes;

static const char *text_of(const struct task *task, const char *key)
{
    return json_get_string(task->request, key) ?: "";
}

static int serve_nomad(struct task *task, struct error *err)
{
    AUTO(blob_free) struct blob answer = {0};

    TRY(link_receive(&task->link, LINK_JSON_MAX, err));
    TRY(nomad_request(text_of(task, "method"), text_of(task, "path"), task->link.data, &answer,
                      err));
    return link_send(&task->link, LINK_END, answer.data, answer.size, err);
}

static int call_peer(struct task *task, struct error *err)
{
    const char *host = text_of(task, "address");
    char address[URL_SIZE];

    text_format(address, sizeof address, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);

    AUTO_CLOSE int fd = listener_dial(address, err);
    AUTO(tls_free) SSL *tls = fd < 0 ? NULL : tls_shake_hands(fd, true, err);
    if (!tls) {
        err->code = FAULT_UNREACHABLE;
        return -1;
    }
    tls_pump(tls, task->link.fd);
    return 0;
}

static void answer_peer(int fd)
{
    struct error err;
    AUTO(tls_free) SSL *tls = tls_shake_hands(fd, false, &err);
    int theirs = -1;

    handshakes--;

    AUTO_CLOSE int ours = tls ? socket_pair(SOCK_STREAM, &theirs, &err) : -1;
    bool taken = ours >= 0 && socket_send(SIDECAR_FD, "", 1, &(struct fd_list){{theirs}, 1}) == 1;
    fd_close(&theirs);
    if (taken)
        tls_pump(tls, ours);
}

static int serve_request(struct task *task, struct error *err)
{
    const char *operation = text_of(task, "op");

    if (strcmp(operation, "nomad") == 0)
        return serve_nomad(task, err);
    if (strcmp(operation, "peer") == 0)
        return call_peer(task, err);
    return link_send_json(&task->link, LINK_END, json_deep_copy(self), err);
}

static void task_free(struct task *task)
{
    link_close(&task->link);
    json_decref(task->request);
    free(task);
}

static void *run_task(void *context)
{
    struct task *task = context;
    struct error err;

    if (!task->request)
        answer_peer(task->link.fd);
    else if (serve_request(task, &err) < 0)
        link_refuse(task->link.fd, &err);
    task_free(task);
    return NULL;
}

/* Starts a thread for the task, which takes ownership of `fd` and `request`. */
static bool start_task(int fd, json_t *request)
{
    struct task *task = malloc(sizeof *task);
    pthread_attr_t attributes;
    pthread_t thread;

    if (!task)
        abort();
    *task = (struct task){{fd, .socket = -1}, request};
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    bool started = pthread_create(&thread, &attributes, run_task, task) == 0;
    pthread_attr_destroy(&attributes);
    if (!started)
        task_free(task);
    return started;
}

/* Derives a key for one purpose, so that the broker never gets the key that the nodes use for
 * TLS. */
static json_t *derive_key(const uint8_t key[TLS_KEY_SIZE], const char *purpose)
{
    uint8_t derived[crypto_auth_hmacsha256_BYTES];
    char digits[2 * sizeof derived + 1];

    crypto_auth_hmacsha256(derived, (const uint8_t *)purpose, strlen(purpose), key);
    return json_string(sodium_bin2hex(digits, sizeof digits, derived, sizeof derived));
}

/* Joins the cluster, and listens at the address by which Nomad knows this node. */
static int join(struct error *err)
{
    uint8_t key[TLS_KEY_SIZE];
    const char *id, *name, *own, *colon;
    char address[URL_SIZE], url[URL_SIZE];

    TRY(allows_open_nomad ? 0 : joining_check_privacy(err));

    AUTO_JSON *node = joining_ask(key, err);
    if (!node)
        return -1;
    if (json_unpack(node, "{ss ss ss}", "ID", &id, "Name", &name, "HTTPAddr", &own) < 0 ||
        !(colon = strrchr(own, ':')))
        return error_set(err, EINVAL, "Nomad has no address for this node");
    text_format(address, sizeof address, "%.*s:%s", (int)(colon - own), own, port);
    TRY(tls_init(key, err));
    TRY(listener = listener_open(address, url, err));
    fcntl(listener, F_SETFL, O_NONBLOCK);
    self =
        json_pack("{ss ss so so}", "id", id, "name", name, "id_key", derive_key(key, "sandbox ids"),
                  "store_key", derive_key(key, "forks in the store"));
    return 0;
}

/* Until this node has joined the cluster, each request makes it try again. */
static void take_request(const struct error *init_error)
{
    AUTO(fd_list_close) struct fd_list sent = {0};
    struct error err = *init_error;
    AUTO_JSON *request = message_receive(SIDECAR_FD, NEVER, &sent, &err);

    if (!request && err.code == ENOTCONN)
        exit(EXIT_SUCCESS);
    if (!request || sent.count != 1)
        return;
    if (init_error->code || (!self && join(&err) < 0))
        link_refuse(sent.fds[0], &err);
    else
        start_task(fd_take(&sent.fds[0]), json_incref(request));
}

static void take_peer(void)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0) {
        usleep(CROWDED_RETRY_MS * 1000);
        return;
    }
    handshakes++;
    if (!start_task(fd, NULL))
        handshakes--;
}

int main(int argc, char **argv)
{
    struct error init_error = {0}, err;
    struct rlimit files;

    log_init("dayfly-sidecar", LOG_INFO);
    if (argc != 4) {
        log_error("only dayflyd starts this program");
        return EXIT_FAILURE;
    }
    port = argv[2];
    allows_open_nomad = strcmp(argv[3], "open") == 0;
    signal(SIGPIPE, SIG_IGN);
    json_seed();
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (nomad_init(argv[1], &err) < 0)
        init_error = err;
    if (confine_as_unique_user(&err) < 0) {
        log_failure(&err);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);

    for (;;) {
        bool crowded = handshakes >= HANDSHAKES_MAX;
        struct pollfd waits[] = {{SIDECAR_FD, POLLIN}, {crowded ? -1 : listener, POLLIN}};

        poll(waits, ARRAY_LEN(waits), crowded ? CROWDED_RETRY_MS : -1);
        if (waits[0].revents)
            take_request(&init_error);
        if (waits[1].revents)
            take_peer();
    }
}
