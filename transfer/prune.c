/* A prune works in turns. Each starts when no push is running, and ends early if one has begun to
 * wait, so that a long prune does not hold up a cluster's forks. */
#include "transfer/prune.h"

#include "transfer/garbage.h"
#include "transfer/lease.h"

/* A prune removes this many objects between two checks of the locks. */
#define BATCH_SIZE 1000
#define WAIT_SECONDS 1
#define SEARCHES_MAX 4

struct prune {
    struct session *session;
    struct lease lease;
    struct garbage garbage;
    json_t *stage;
    size_t first; /* the position in `stage` at which the batch starts */
    _Atomic uint64_t objects_removed, bytes_removed;
};

static int remove_one(struct worker *worker, size_t number, void *context, struct error *err)
{
    struct prune *prune = context;
    json_t *object = json_array_get(prune->stage, prune->first + number);

    worker->connection.deadline = prune->lease.safe_until;

    int result = prune->session->store->remove(&worker->connection,
                                               json_string_value(json_array_get(object, 0)), err);
    worker->connection.deadline = 0;
    TRY(result);
    prune->objects_removed++;
    prune->bytes_removed += (uint64_t)json_integer_value(json_array_get(object, 1));
    return session_report(prune->session, err, "removed %ju objects",
                          (uintmax_t)prune->objects_removed);
}

static int survey_locks(struct prune *prune, struct survey *survey, struct error *err)
{
    TRY(lease_survey(&prune->lease, survey, err));
    return survey->is_held ? 0 : error_set(err, ETIMEDOUT, STORE_LOCK_LOST);
}

/* Returns 1 once all the garbage is gone, and 0 if it has made way for a push. */
static int sweep(struct prune *prune, struct error *err)
{
    uint64_t before = prune->objects_removed;
    struct survey survey;

    for (size_t i = 0; i < GARBAGE_STAGES; i++) {
        prune->stage = prune->garbage.stages[i];

        size_t count = json_array_size(prune->stage);
        for (prune->first = 0; prune->first < count; prune->first += BATCH_SIZE) {
            TRY(survey_locks(prune, &survey, err));
            if (survey.pushes > 0 && prune->objects_removed - before >= BATCH_SIZE)
                return 0;
            TRY(session_each_number(prune->session, MIN(count - prune->first, BATCH_SIZE),
                                    remove_one, prune, err));
        }
    }
    return 1;
}

/* Removing a manifest takes no lock, so one may go between the listing and its reading. */
static int find_garbage(struct prune *prune, int64_t now, struct error *err)
{
    for (int searches = 1; garbage_find(&prune->garbage, prune->session, now, err) < 0;
         searches++) {
        if (err->code != ENOENT || searches == SEARCHES_MAX)
            return -1;
    }
    return 0;
}

/* Returns 1 if the prune is complete, and 0 if it must wait for a push. */
static int take_turn(struct prune *prune, struct error *err)
{
    struct survey survey;

    TRY(lease_take(&prune->lease, prune->session, true, err));
    TRY(survey_locks(prune, &survey, err));
    if (survey.pushes > 0)
        return 0;
    TRY(find_garbage(prune, survey.now, err));
    return sweep(prune, err);
}

int prune_store(struct session *session, json_t **counts, struct error *err)
{
    struct prune prune = {session};
    int outcome = 0;

    while (outcome == 0) {
        outcome = take_turn(&prune, err);
        lease_release(&prune.lease, outcome < 0 ? err : NULL);
        if (outcome == 0) {
            sleep(WAIT_SECONDS);
            outcome = session_report(session, err,
                                     "waiting for a push to end, or for its lock to expire");
        }
    }
    *counts = json_pack("{sI sI sI}", "objects_removed", (json_int_t)prune.objects_removed,
                        "bytes_removed", (json_int_t)prune.bytes_removed, "objects_kept",
                        (json_int_t)prune.garbage.objects_kept);
    garbage_free(&prune.garbage);
    return outcome < 0 ? -1 : 0;
}
