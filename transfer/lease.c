#include "transfer/lease.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/io.h"
#include "base/text.h"

#define LOCKS ".locks/"
#define ROLE_PRUNE "prune"
#define ROLE_HEARTBEAT "alive"

#define RENEW_EVERY_MS 30000
#define SAFE_FOR_SECONDS 120
#define EXPIRY_SECONDS 300
_Static_assert(SAFE_FOR_SECONDS + 2 * STORE_REQUEST_SECONDS < EXPIRY_SECONDS, "with a margin");

static int64_t safe_from_now(void)
{
    return clock_ns(CLOCK_BOOTTIME) + SAFE_FOR_SECONDS * NS_PER_SECOND;
}

/* The thread that renews the lock. Once `safe_until` has passed, the lock may have expired, so a
 * late renewal does not make it safe again. */
static void *renew(void *context)
{
    struct lease *lease = context;
    struct connection connection = {0};
    struct error err;

    while (poll(&(struct pollfd){lease->stop, POLLIN}, 1, RENEW_EVERY_MS) <= 0) {
        int64_t until = safe_from_now();

        lease->has_heartbeat = true;
        if (lease->session->store->put(&connection, lease->heartbeat.text, "", 0, &err) == 0 &&
            clock_ns(CLOCK_BOOTTIME) < lease->safe_until)
            lease->safe_until = until;
    }
    lease->session->store->disconnect(&connection);
    return NULL;
}

static int name_objects(struct lease *lease, struct error *err)
{
    const struct session *session = lease->session;
    struct sha256 random_bits;

    if (io_random(&random_bits, sizeof random_bits) < 0)
        return error_errno(err, "cannot name a lock");
    text_copy(lease->id, sizeof lease->id, sha256_text(random_bits).text);
    text_format(lease->heartbeat.text, sizeof lease->heartbeat.text, LOCKS "%s." ROLE_HEARTBEAT,
                lease->id);
    if (lease->prunes)
        text_format(lease->lock.text, sizeof lease->lock.text, LOCKS "%s." ROLE_PRUNE, lease->id);
    else
        text_format(lease->lock.text, sizeof lease->lock.text, LOCKS "%s.%s.%s", lease->id,
                    bundle_kinds[session->bundle.kind], session->location.name);
    return 0;
}

/* A lock is empty, so that a full disk can still be pruned. */
int lease_take(struct lease *lease, struct session *session, bool prunes, struct error *err)
{
    AUTO_CLOSE int stop = eventfd(0, EFD_CLOEXEC);

    *lease = (struct lease){session, prunes, .safe_until = safe_from_now(), .stop = stop};
    if (stop < 0)
        return error_errno(err, "cannot make a lock");
    TRY(name_objects(lease, err));
    TRY(session->store->put(&session->workers->connection, lease->lock.text, "", 0, err));
    if ((errno = pthread_create(&lease->renewer, NULL, renew, lease)))
        return error_errno(err, "cannot start to renew a lock");
    fd_take(&stop);
    lease->is_taken = true;
    return 0;
}

/* The parts of the name of an object in the folder of locks, which is ID.ROLE or a draft of such an
 * object. */
struct holder {
    char id[LEASE_ID_LENGTH + 1];
    const char *role;
};

static struct holder holder_of(const char *key)
{
    const char *name = key + strlen(LOCKS);
    struct holder holder = {.role = ""};

    text_copy(holder.id, sizeof holder.id, name);
    if (strcspn(name, ".") == LEASE_ID_LENGTH && name[LEASE_ID_LENGTH])
        holder.role = name + LEASE_ID_LENGTH + 1;
    return holder;
}

struct locks {
    json_t *released; /* for each key, whether its holder has marked it as released */
    json_t *renewed;  /* for each id, the time of its latest object */
};

static int note_lock(void *context, const struct object *object, struct error *err)
{
    struct locks *locks = context;

    if (!text_is_name(object->key + strlen(LOCKS), sizeof(struct key) - sizeof LOCKS, "._-"))
        return 0;

    struct holder holder = holder_of(object->key);
    json_int_t latest = json_get_integer(locks->renewed, holder.id);
    latest = MAX(latest, object->written);
    if (json_object_set_new(locks->released, object->key, json_boolean(object->size > 0)) < 0 ||
        json_object_set_new(locks->renewed, holder.id, json_integer(latest)) < 0)
        return error_set(err, ENOMEM, "out of memory");
    return 0;
}

static void count_holder(const struct session *session, const char *role, struct survey *survey)
{
    const char *name = strchr(role, '.');

    if (strcmp(role, ROLE_PRUNE) == 0)
        survey->prunes++;
    else if (role[0] && strcmp(role, ROLE_HEARTBEAT) != 0)
        survey->pushes++;
    if (name && strcmp(name + 1, session->location.name) == 0 &&
        !text_after(role, bundle_kinds[session->bundle.kind]))
        survey->name_is_contested = true;
}

/* A push learns that its lock has expired only by finding it gone, so a prune fails if it cannot
 * remove an expired lock. A prune also watches its own clock, so a push that has no right to delete
 * a prune's expired lock can go on anyway. */
static int remove_expired(const struct lease *lease, const char *key, struct error *err)
{
    struct session *session = lease->session;

    if (lease->prunes)
        return session->store->remove(&session->workers->connection, key, err);
    if (strcmp(holder_of(key).role, ROLE_PRUNE) == 0)
        session->store->remove(&session->workers->connection, key, err);
    return 0;
}

int lease_survey(struct lease *lease, struct survey *survey, struct error *err)
{
    AUTO_JSON *released = json_object();
    AUTO_JSON *renewed = json_object();
    struct session *session = lease->session;
    const char *key;
    json_t *is_released;

    TRY(session->store->list(&session->workers->connection, LOCKS, note_lock,
                             &(struct locks){released, renewed}, err));
    *survey = (struct survey){json_object_get(released, lease->lock.text) != NULL,
                              .now = json_get_integer(renewed, lease->id)};
    if (!survey->is_held)
        return 0;
    json_object_foreach (released, key, is_released) {
        struct holder holder = holder_of(key);

        if (strcmp(holder.id, lease->id) == 0)
            continue;
        if (json_is_true(is_released) ||
            json_get_integer(renewed, holder.id) < survey->now - EXPIRY_SECONDS)
            TRY(remove_expired(lease, key, err));
        else
            count_holder(session, holder.role, survey);
    }
    return 0;
}

void lease_release(struct lease *lease, const struct error *failure)
{
    struct error err;

    if (!lease->is_taken)
        return;
    lease->is_taken = false;
    event_raise(lease->stop);
    pthread_join(lease->renewer, NULL);
    close(lease->stop);
    if (failure && failure->code == EREMOTEIO)
        return;

    const struct store *store = lease->session->store;
    struct connection *connection = &lease->session->workers->connection;
    /* A push need not have the right to delete. */
    if (store->remove(connection, lease->lock.text, &err) < 0)
        store->put(connection, lease->lock.text, "released", strlen("released"), &err);
    else if (lease->has_heartbeat)
        store->remove(connection, lease->heartbeat.text, &err);
}
