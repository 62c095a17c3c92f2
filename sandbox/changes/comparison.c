#include "sandbox/changes/comparison.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/trust.h"

#define BATCH_FILES_MAX 256

enum verdict {
    EQUAL,
    UNEQUAL,
    NEEDS_DIGESTS
};

struct file_digest {
    bool is_known;
    uint8_t bytes[FILE_DIGEST_SIZE];
};

static bool needs_digest(const struct file_version *one, const struct file_version *other)
{
    return (one->facts.flags | other->facts.flags) & FILE_NEEDS_DIGEST;
}

static enum verdict judge(const struct file_version *one, const struct file_version *other)
{
    const struct file_facts *ones = &one->facts, *others = &other->facts;

    if (ones->mode != others->mode || ones->uid != others->uid || ones->gid != others->gid ||
        strcmp(one->target, other->target) != 0 ||
        (ones->size != others->size && !needs_digest(one, other)))
        return UNEQUAL;
    return S_ISREG(ones->mode) && (ones->size > 0 || others->size > 0) ? NEEDS_DIGESTS : EQUAL;
}

static bool is_untouched(const struct file_version *before, const struct file_version *after)
{
    return before->facts.inode == after->facts.inode &&
           before->facts.changed_ns == after->facts.changed_ns && !needs_digest(before, after) &&
           judge(before, after) != UNEQUAL;
}

static int add(struct comparison *comparison, const char *path, struct file_version before,
               struct file_version after)
{
    size_t size =
        sizeof(struct difference) + strlen(path) + strlen(before.target) + strlen(after.target) + 3;

    if ((comparison->bytes += size) > COMPARISON_BYTES_MAX)
        return error_set(last_error(), EFBIG, "too many files differ; name a path to compare");
    if (comparison->count == comparison->capacity) {
        size_t capacity = MAX(64, 2 * comparison->capacity);
        struct difference **grown = reallocarray(comparison->each, capacity, sizeof(void *));

        if (!grown)
            return error_set(last_error(), ENOMEM, "out of memory");
        comparison->each = grown;
        comparison->capacity = capacity;
    }

    struct difference *difference = api_allocate(size);
    if (!difference)
        return -1;

    char *first = stpcpy(difference->path, path) + 1, *second = stpcpy(first, before.target) + 1;
    stpcpy(second, after.target);
    difference->before = (struct file_version){before.facts, first};
    difference->after = (struct file_version){after.facts, second};
    difference->is_change = judge(&before, &after) == UNEQUAL;
    comparison->each[comparison->count++] = difference;
    return 0;
}

static struct file_version version_in(const struct survey *survey, bool has_file)
{
    return has_file ? (struct file_version){survey->facts, survey->target}
                    : (struct file_version){.target = ""};
}

static int walk(struct comparison *comparison, struct survey *old, struct survey *new)
{
    TRY(survey_next(old));
    TRY(survey_next(new));
    comparison->found_top = old->path[0] || new->path[0];
    while (old->path[0] || new->path[0]) {
        int order = !old->path[0]   ? 1
                    : !new->path[0] ? -1
                                    : survey_compare_paths(old->path, new->path);
        struct file_version before = version_in(old, order <= 0),
                            after = version_in(new, order >= 0);

        if (!is_untouched(&before, &after))
            TRY(add(comparison, order <= 0 ? old->path : new->path, before, after));
        TRY(order <= 0 ? survey_next(old) : 0);
        TRY(order >= 0 ? survey_next(new) : 0);
    }
    return 0;
}

/* Paths whose digests are asked for in one request. */
struct batch {
    size_t count, size;
    char paths[FRAME_MAX];
    bool equal[BATCH_FILES_MAX];
};

static bool batch_add(struct batch *batch, const char *path)
{
    size_t size = strlen(path) + 1;

    if (batch->count == BATCH_FILES_MAX || batch->size + size > sizeof batch->paths)
        return false;
    memcpy(batch->paths + batch->size, path, size);
    batch->size += size;
    batch->count++;
    return true;
}

static int receive_digests(struct guest_request *request, const struct batch *batch,
                           struct file_digest *digests)
{
    TRY(guest_request_send(request, FRAME_DIGEST, batch->paths, batch->size));
    for (size_t i = 0; i < batch->count; i++) {
        struct frame frame;

        TRY(guest_request_await(request, &frame));
        if (frame.type != FRAME_DATA)
            return frame_refuse(&frame, request->err);
        digests[i].is_known = frame.size > 0;
        TRY(frame.size ? frame_take(&frame, digests[i].bytes, FILE_DIGEST_SIZE, request->err) : 0);
    }
    return 0;
}

static int fetch_digests(dayfly_sandbox *sandbox, const struct batch *batch,
                         struct file_digest *digests)
{
    REQUEST(request, sandbox);

    return guest_request_finish(&request, receive_digests(&request, batch, digests));
}

static int batch_compare(struct batch *batch, dayfly_sandbox *one, dayfly_sandbox *other)
{
    struct file_digest ones[BATCH_FILES_MAX] = {0}, others[BATCH_FILES_MAX] = {0};

    TRY(fetch_digests(one, batch, ones));
    TRY(fetch_digests(other, batch, others));
    for (size_t i = 0; i < batch->count; i++)
        batch->equal[i] = ones[i].is_known && memcmp(&ones[i], &others[i], sizeof *ones) == 0;
    return 0;
}

static int compare_contents(struct comparison *comparison, dayfly_sandbox *before,
                            dayfly_sandbox *after)
{
    AUTO_FREE struct batch *batch = api_allocate(sizeof *batch);

    for (size_t next = 0; batch && next < comparison->count; batch->count = batch->size = 0) {
        struct difference *asked[BATCH_FILES_MAX];
        size_t count = 0;

        for (; next < comparison->count; next++) {
            struct difference *one = comparison->each[next];

            if (judge(&one->before, &one->after) != NEEDS_DIGESTS)
                continue;
            if (!batch_add(batch, one->path))
                break;
            asked[count++] = one;
        }
        TRY(count > 0 ? batch_compare(batch, before, after) : 0);
        for (size_t i = 0; i < count; i++)
            asked[i]->is_change = !batch->equal[i];
    }
    return batch ? 0 : -1;
}

int comparison_are_equal(const char *path, dayfly_sandbox *one, const struct file_version *ones,
                         dayfly_sandbox *other, const struct file_version *others)
{
    if (judge(ones, others) != NEEDS_DIGESTS)
        return judge(ones, others) == EQUAL;

    AUTO_FREE struct batch *batch = api_allocate(sizeof *batch);
    if (!batch)
        return -1;
    batch_add(batch, path);
    return batch_compare(batch, one, other) < 0 ? -1 : batch->equal[0];
}

/* Both requests are sent first, so that the two guests work at the same time. */
int comparison_make(struct comparison *comparison, dayfly_sandbox *before, dayfly_sandbox *after,
                    const char *top)
{
    AUTO(survey_close) struct survey old = {0};
    AUTO(survey_close) struct survey new = {0};

    TRY(survey_open(&old, before, top));
    TRY(survey_open(&new, after, top));
    TRY(walk(comparison, &old, &new));
    return compare_contents(comparison, before, after);
}

/* Each sandbox with secrets has its own authority there, which must not be merged into another. */
static int ignore_trust(struct comparison *comparison, dayfly_sandbox *guest)
{
    for (size_t i = 0; i < comparison->count; i++) {
        struct difference *one = comparison->each[i];
        int is_ours = one->is_change && trust_may_edit(one->path) ? trust_is_installed(guest) : 0;

        TRY(is_ours);
        one->is_change &= !is_ours;
    }
    return 0;
}

int comparison_make_of_path(struct comparison *comparison, dayfly_sandbox *before,
                            dayfly_sandbox *after, dayfly_sandbox *resolver, const char *path,
                            char top[PATH_MAX])
{
    TRY(survey_resolve(resolver, path ?: "/", top));
    TRY(comparison_make(comparison, before, after, top));
    TRY(ignore_trust(comparison, after));
    return comparison->found_top
               ? 0
               : error_set(last_error(), ENOENT, "there is no %s, and there was none", path);
}

void comparison_free(struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++)
        free(comparison->each[i]);
    free(comparison->each);
    *comparison = (struct comparison){0};
}

static int by_path(const void *path, const void *difference)
{
    return survey_compare_paths(path, (*(struct difference *const *)difference)->path);
}

struct difference *comparison_find(const struct comparison *comparison, const char *path)
{
    struct difference **found =
        comparison->count
            ? bsearch(path, comparison->each, comparison->count, sizeof(void *), by_path)
            : NULL;

    return found ? *found : NULL;
}

static struct dayfly_file_version describe(const struct file_version *version)
{
    const struct file_facts *facts = &version->facts;

    return (struct dayfly_file_version){
        S_ISREG(facts->mode) || S_ISLNK(facts->mode) ? facts->size : 0, facts->mode, facts->uid,
        facts->gid, S_ISLNK(facts->mode) ? version->target : NULL};
}

int comparison_report(const struct difference *difference, dayfly_difference_fn *report,
                      void *context)
{
    struct dayfly_file_version before = describe(&difference->before),
                               after = describe(&difference->after);
    struct dayfly_difference shown = {difference->path, before.mode ? &before : NULL,
                                      after.mode ? &after : NULL};

    return api_check_callback(report(context, &shown), last_error());
}
