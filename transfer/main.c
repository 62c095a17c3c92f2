/* dayfly-transfer: moves one bundle, or prunes one store, for libdayfly.
 * transfer/protocol.h has the protocol. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "transfer/catalog.h"
#include "transfer/payload.h"
#include "transfer/protocol.h"
#include "transfer/prune.h"
#include "transfer/transport.h"

/* Only the indexes of a hostile bundle could come near this limit on memory. */
#define MEMORY_MAX (2 * GIB)

static struct session session;
static const struct transport *transport;
static bool must_withdraw;

/* The request that is being served. */
static struct request {
    json_t *body;
    struct fd_list fds; /* the first is -1 if none came */
    json_t *findings;   /* what the answer holds beyond the usual keys */
} request;

static int report(const char *line, struct error *err)
{
    return message_send(TRANSFER_FD, json_pack("{ss}", "progress", line), NULL, err);
}

static int do_open(struct error *err)
{
    const char *url = json_get_string(request.body, "url");
    const char *key = json_get_string(request.body, "key");

    sha256_of("", 0); /* makes OpenSSL read its files before they are out of reach */
    TRY(key ? cipher_init(&session.cipher, key, err) : 0);
    transport = url ? &object_transport : &stream_transport;
    if (!url) {
        session.stream = request.fds.fds[0];
        return confine_as_unique_user(err);
    }
    TRY(location_parse(&session.location, url, NULL, err));
    session.store = session.location.bucket[0] ? &store_in_s3 : &store_in_folder;

    struct store_use use = {json_get_bool(request.body, "sends"),
                            json_get_bool(request.body, "impatient"), request.fds.fds[0]};
    return session.store->open(&session.location, use, err);
}

static int do_send(struct error *err)
{
    TRY(bundle_read(&session.bundle, json_object_get(request.body, "bundle"), err));
    session.repair = json_get_bool(request.body, "repair");
    for (size_t i = 0; i < MIN(session.bundle.count, request.fds.count); i++) {
        session.payload[i].fd = request.fds.fds[i];
        must_withdraw |= session.store && session.bundle.files[i].private;
    }
    if (must_withdraw)
        prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
    return transport->send(&session, err);
}

static int do_manifest(struct error *err)
{
    return transport->read_manifest(&session, err);
}

static int do_fill(struct error *err)
{
    json_t *wanted = json_object_get(request.body, "wanted");
    size_t next_seed = json_array_size(wanted);

    for (size_t i = 0; i < json_array_size(wanted); i++) {
        int number, has_seed;
        uint64_t size;

        if (json_unpack(json_array_get(wanted, i), "[ib]", &number, &has_seed) < 0 ||
            (size_t)number >= session.bundle.count ||
            next_seed + (size_t)has_seed > request.fds.count)
            return error_set(err, EPROTO, "a request came without its files");

        struct payload *payload = &session.payload[number];
        payload->fd = request.fds.fds[i];
        payload->seed = has_seed ? request.fds.fds[next_seed++] : -1;
        TRY(file_size(payload->fd, &size, err));
        payload->moves = true;
        payload->resumes = size > 0;
    }
    return transport->fill(&session, err);
}

static int do_remove_template(struct error *err)
{
    if (catalog_check_kind(&session, BUNDLE_TEMPLATE, err) < 0)
        return err->code == EEXIST ? 0 : -1;
    return session.store->remove(&session.workers->connection, key_of_manifest(&session).text, err);
}

static int do_digest(struct error *err)
{
    struct bundle_file file = {"the file"};
    struct payload payload = {&file, request.fds.fds[0]};
    int result = payload_digest(session.workers, &payload, err);

    chunks_free(&payload.index);
    request.findings = json_pack("{ss}", "index", file.contents.index);
    return result;
}

static int do_date(struct error *err)
{
    int64_t written;

    TRY(catalog_find_time(&session, &written, err));
    request.findings = json_pack("{sI}", "written", (json_int_t)written);
    return 0;
}

/* A lock that is left behind holds every push up for minutes. So this process outlives an
 * interrupted caller, and stops cleanly when it next fails to report its progress. */
static int do_prune(struct error *err)
{
    prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    return prune_store(&session, &request.findings, err);
}

static int perform(struct error *err)
{
    static const struct {
        const char *name;
        int (*run)(struct error *err);
        bool needs_store;
    } operations[] = {{"open", do_open},
                      {"send", do_send},
                      {"manifest", do_manifest},
                      {"fill", do_fill},
                      {"digest", do_digest},
                      {"date", do_date, true},
                      {"remove_template", do_remove_template, true},
                      {"prune", do_prune, true}};
    const char *name = json_get_string(request.body, "op") ?: "";

    for (size_t i = 0; i < ARRAY_LEN(operations); i++) {
        if (strcmp(operations[i].name, name) == 0 && (i == 0) == !transport &&
            (session.store || !operations[i].needs_store))
            return operations[i].run(err);
    }
    return error_set(err, EPROTO, "dayfly-transfer and the library are of different releases");
}

/* The descriptors that come with a request stay open until the process exits. */
static int serve_request(struct error *err)
{
    request = (struct request){.fds.fds = {-1}};

    AUTO_JSON *body = request.body = message_receive(TRANSFER_FD, NEVER, &request.fds, err);
    if (!body || perform(err) < 0)
        return -1;
    if (!must_withdraw)
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0); /* a change of user clears it */

    json_t *answer =
        json_pack("{so sI sI sI}", "bundle", bundle_describe(&session.bundle), "bytes_moved",
                  (json_int_t)session.bytes_moved, "chunks_moved", (json_int_t)session.chunks_moved,
                  "chunks_skipped", (json_int_t)session.chunks_skipped);
    json_object_update_new(answer, request.findings);
    return message_send(TRANSFER_FD, answer, NULL, err);
}

int main(void)
{
    struct error err;

    if (getsockopt(TRANSFER_FD, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)}) < 0) {
        log_error("dayfly-transfer is started by libdayfly, not by hand");
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_MAX, MEMORY_MAX});
    json_seed();
    session_init(&session);
    session.report = report;
    while (serve_request(&err) == 0)
        continue;
    text_make_printable(err.message, strlen(err.message));
    message_send_error(TRANSFER_FD, &err);
    if (must_withdraw)
        objects_withdraw(&session);
    _exit(EXIT_SUCCESS);
}
