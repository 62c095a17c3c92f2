/* dayfly-transfer: moves one parcel, or prunes one store, for libdayfly.
 * sandbox/transfer/client.h has the protocol. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "sandbox/transfer/client.h"
#include "transfer/catalog.h"
#include "transfer/payload.h"
#include "transfer/prune.h"
#include "transfer/transport.h"

/* Only the indexes of a hostile parcel could come near it. */
#define MEMORY_MAX (2 * GIB)

static struct job job;
static const struct carrier *carrier;
static bool must_withdraw;
static json_t *findings; /* what the answer to this request holds beyond the usual */

static int report(const char *line, struct error *err)
{
    return message_send(COURIER_FD, json_pack("{ss}", "progress", line), NULL, err);
}

static int do_open(json_t *request, const struct fd_list *fds, struct error *err)
{
    const char *url = json_string_value(json_object_get(request, "url"));
    const char *key = json_string_value(json_object_get(request, "key"));

    sha256_of("", 0); /* OpenSSL reads its files now, while they are in reach */
    TRY(key ? cipher_init(&job.cipher, key, err) : 0);
    carrier = url ? &carrier_of_objects : &carrier_of_stream;
    if (!url) {
        job.stream = fds->count ? fds->fds[0] : -1;
        return confine_as_stranger(err);
    }
    TRY(location_parse(&job.location, url, NULL, err));
    job.store = job.location.bucket[0] ? &store_in_s3 : &store_in_folder;
    return job.store->open(&job.location,
                           (struct store_use){json_is_true(json_object_get(request, "sends")),
                                              json_is_true(json_object_get(request, "impatient")),
                                              fds->count ? fds->fds[0] : -1},
                           err);
}

static int do_send(json_t *request, const struct fd_list *fds, struct error *err)
{
    TRY(parcel_read(&job.parcel, json_object_get(request, "parcel"), err));
    job.repair = json_is_true(json_object_get(request, "repair"));
    for (size_t i = 0; i < MIN(job.parcel.count, fds->count); i++) {
        job.cargo[i].fd = fds->fds[i];
        must_withdraw |= job.store && job.parcel.files[i].private;
    }
    if (must_withdraw)
        prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
    return carrier->send(&job, err);
}

static int do_manifest(json_t *request, const struct fd_list *fds, struct error *err)
{
    (void)request;
    (void)fds;
    return carrier->read_manifest(&job, err);
}

static int do_fill(json_t *request, const struct fd_list *fds, struct error *err)
{
    json_t *wanted = json_object_get(request, "wanted");
    size_t next_kin = json_array_size(wanted);

    for (size_t i = 0; i < json_array_size(wanted); i++) {
        int number, has_kin;
        uint64_t size;

        if (json_unpack(json_array_get(wanted, i), "[ib]", &number, &has_kin) < 0 ||
            (size_t)number >= job.parcel.count || next_kin + (size_t)has_kin > fds->count)
            return error_set(err, EPROTO, "a request came without its files");

        struct cargo *cargo = &job.cargo[number];
        cargo->fd = fds->fds[i];
        cargo->kin = has_kin ? fds->fds[next_kin++] : -1;
        TRY(file_size(cargo->fd, &size, err));
        cargo->moves = true;
        cargo->resumes = size > 0;
    }
    return carrier->fill(&job, err);
}

static int do_remove_template(json_t *request, const struct fd_list *fds, struct error *err)
{
    (void)request;
    (void)fds;
    if (catalog_check_kind(&job, PARCEL_TEMPLATE, err) < 0)
        return err->code == EEXIST ? 0 : -1;
    return job.store->remove(&job.workers->line, key_of_manifest(&job).text, err);
}

static int do_digest(json_t *request, const struct fd_list *fds, struct error *err)
{
    struct parcel_file file = {"the file"};
    struct cargo cargo = {&file, fds->count ? fds->fds[0] : -1};
    int result = cargo_digest(job.workers, &cargo, err);

    (void)request;
    chunks_free(&cargo.index);
    findings = json_pack("{ss}", "index", file.contents.index);
    return result;
}

static int do_date(json_t *request, const struct fd_list *fds, struct error *err)
{
    int64_t written;

    (void)request;
    (void)fds;
    TRY(catalog_find_time(&job, &written, err));
    findings = json_pack("{sI}", "written", (json_int_t)written);
    return 0;
}

/* A lock that is left behind holds every push up for minutes. So this process outlives an
 * interrupted caller, and stops in good order when it next fails to report its progress. */
static int do_prune(json_t *request, const struct fd_list *fds, struct error *err)
{
    struct dayfly_prune_result result;

    (void)request;
    (void)fds;
    prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    TRY(prune_store(&job, &result, err));
    findings = json_pack("{sI sI sI}", "objects_removed", (json_int_t)result.objects_removed,
                         "bytes_removed", (json_int_t)result.bytes_removed, "objects_kept",
                         (json_int_t)result.objects_kept);
    return 0;
}

static int perform(json_t *request, const struct fd_list *fds, struct error *err)
{
    static const struct {
        const char *name;
        int (*run)(json_t *request, const struct fd_list *fds, struct error *err);
        bool needs_store;
    } operations[] = {{"open", do_open},
                      {"send", do_send},
                      {"manifest", do_manifest},
                      {"fill", do_fill},
                      {"digest", do_digest},
                      {"date", do_date, true},
                      {"remove_template", do_remove_template, true},
                      {"prune", do_prune, true}};
    const char *name = json_string_value(json_object_get(request, "op")) ?: "";

    for (size_t i = 0; i < ARRAY_LEN(operations); i++) {
        if (strcmp(operations[i].name, name) == 0 && (i == 0) == !carrier &&
            (job.store || !operations[i].needs_store))
            return operations[i].run(request, fds, err);
    }
    return error_set(err, EPROTO, "dayfly-transfer and the library are of different releases");
}

/* The descriptors that it is sent stay open until it ends. */
static int serve_request(struct error *err)
{
    struct fd_list fds = {0};
    AUTO_JSON *request = message_receive(COURIER_FD, NEVER, &fds, err);

    if (!request || perform(request, &fds, err) < 0)
        return -1;
    if (!must_withdraw)
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0); /* a change of user clears it */

    json_t *answer =
        json_pack("{so sI sI sI}", "parcel", parcel_describe(&job.parcel), "bytes_moved",
                  (json_int_t)job.bytes_moved, "chunks_moved", (json_int_t)job.chunks_moved,
                  "chunks_skipped", (json_int_t)job.chunks_skipped);
    json_object_update_new(answer, findings);
    findings = NULL;
    return message_send(COURIER_FD, answer, NULL, err);
}

int main(void)
{
    struct error err;

    if (getsockopt(COURIER_FD, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)}) < 0) {
        log_error("dayfly-transfer is started by libdayfly, not by hand");
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_MAX, MEMORY_MAX});
    json_seed();
    job_init(&job);
    job.report = report;
    while (serve_request(&err) == 0)
        continue;
    text_make_printable(err.message, strlen(err.message));
    message_send_error(COURIER_FD, &err);
    if (must_withdraw)
        objects_withdraw(&job);
    _exit(EXIT_SUCCESS);
}
