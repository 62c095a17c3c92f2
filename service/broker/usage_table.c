#include "service/broker/usage_table.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "service/broker/settings.h"
#include "service/broker/shared.h"
#include "service/broker/storage.h"
#include "service/wire/fault.h"

#define RETRY_US 10000
#define ROOM_TIMEOUT_MS 5000

struct entry {
    struct sandbox_id id;
    struct owner owner;
    bool awake;
    bool has_plain_previews; /* it is known to have no setting about them */
    uint64_t memory_mib, process_cpu_ms;
    struct growth growth;
    int64_t last_used, last_seen;
};

struct slot {
    pid_t pid; /* 0 if it is free */
    struct owner owner;
    struct sandbox_id id;
    unsigned reserved;  /* sandboxes that it is starting on this host */
    struct claim claim; /* what it is adding to its key's usage, on any node */
    enum use use;
    struct owner holder; /* the owner of the sandbox `id` */
    bool seized, takes_snapshot, frees_room;
};

static struct {
    pthread_mutex_t lock;
    size_t entry_count, slot_count; /* no entry or slot past these counts is in use */
    struct slot slots[WORKER_SLOTS];
    struct entry entries[USAGE_SANDBOXES_MAX];
} * table;

static struct slot *own;

static struct entry *entries_end(void)
{
    return table->entries + table->entry_count;
}

static struct slot *slots_end(void)
{
    return table->slots + table->slot_count;
}

int usage_open(void)
{
    return (table = shared_create(sizeof *table, last_error())) ? usage_refresh() : -1;
}

static bool same(const char *one, const char *other)
{
    return strcmp(one, other) == 0;
}

static struct entry *find(const char *id)
{
    for (struct entry *entry = table->entries; entry < entries_end(); entry++) {
        if (same(entry->id.text, id))
            return entry;
    }
    return NULL;
}

static void touch(const struct slot *slot)
{
    struct entry *entry = slot->id.text[0] && slot->use != USE_PASSIVE ? find(slot->id.text) : NULL;

    if (entry)
        entry->last_used = clock_now();
}

int usage_take_slot(void)
{
    LOCKED(&table->lock);
    size_t number = 0;

    while (number < WORKER_SLOTS && table->slots[number].pid)
        number++;
    if (number == WORKER_SLOTS)
        return -1;
    table->slot_count = MAX(table->slot_count, number + 1);
    return (int)number;
}

void usage_set_worker(int slot, pid_t pid)
{
    LOCKED(&table->lock);

    table->slots[slot].pid = pid;
}

void usage_end_worker(pid_t pid)
{
    LOCKED(&table->lock);

    for (struct slot *slot = table->slots; slot < slots_end(); slot++) {
        if (slot->pid == pid) {
            touch(slot);
            *slot = (struct slot){0};
        }
    }
}

void usage_enter(int slot)
{
    own = &table->slots[slot];
}

int usage_begin_call(const struct key *key, struct error *err)
{
    LOCKED(&table->lock);
    unsigned calls = 0;

    for (struct slot *slot = table->slots; slot < slots_end(); slot++)
        calls += same(slot->owner.id, key->id);
    if (calls >= WORKER_SLOTS / 4)
        return error_set(err, FAULT_QUOTA, "this key has %u calls under way", calls);
    text_copy(own->owner.id, sizeof own->owner.id, key->id);
    return 0;
}

/* Returns 1 if the sandbox is being hibernated for idleness, and the caller must wait. */
static int try_to_use(const char *id, struct owner owner, enum use use, struct error *err)
{
    LOCKED(&table->lock);
    unsigned tunnels = 0, of_sandbox = 0, of_key = 0;

    for (struct slot *slot = table->slots; slot < slots_end(); slot++) {
        if (slot->seized && same(slot->id.text, id))
            return 1;
        tunnels += slot->use == USE_TUNNEL;
        of_key += slot->use == USE_TUNNEL && same(slot->holder.id, owner.id);
        of_sandbox += slot->use == USE_TUNNEL && same(slot->id.text, id);
    }
    if (use == USE_TUNNEL && of_sandbox >= SANDBOX_TUNNELS_MAX)
        return error_set(err, FAULT_QUOTA, "the sandbox has %u connections", of_sandbox);
    if (use == USE_TUNNEL && owner.id[0] && of_key >= WORKER_SLOTS / 4)
        return error_set(err, FAULT_QUOTA, "its key's sandboxes have %u connections", of_key);
    if (use == USE_TUNNEL && tunnels >= WORKER_SLOTS / 2)
        return error_set(err, FAULT_HOST_FULL, "the host has too many connections to sandboxes");
    text_copy(own->id.text, sizeof own->id.text, id);
    own->use = use;
    own->holder = owner;
    return 0;
}

int usage_use(const char *id, struct owner owner, enum use use, struct error *err)
{
    int result;

    while ((result = try_to_use(id, owner, use, err)) > 0)
        usleep(RETRY_US);
    return result;
}

bool usage_seize_idle(const char *id, int64_t since)
{
    LOCKED(&table->lock);
    const struct entry *entry = find(id);

    for (struct slot *slot = table->slots; slot < slots_end(); slot++) {
        if (same(slot->id.text, id) && slot->use != USE_PASSIVE)
            return false;
    }
    if (!entry || entry->last_used > since)
        return false;
    own->id = entry->id;
    own->seized = true;
    return true;
}

uint64_t usage_swap_process_cpu(const char *id, uint64_t ms)
{
    LOCKED(&table->lock);
    struct entry *entry = find(id);
    uint64_t before = entry ? entry->process_cpu_ms : 0;

    if (entry)
        entry->process_cpu_ms = ms;
    return before;
}

void usage_release(void)
{
    LOCKED(&table->lock);

    touch(own);
    if (own->seized)
        own->id = (struct sandbox_id){0};
    own->seized = own->takes_snapshot = false;
    own->reserved = 0;
    own->claim = (struct claim){0};
}

static int check_memory(struct error *err)
{
    static const char label[] = "MemAvailable:";
    AUTO(blob_free) struct blob text = {0};

    TRY(file_read(AT_FDCWD, "/proc/meminfo", 64 * KIB, &text, err));

    const char *line = strstr((const char *)text.data, label);
    if (line && strtoull(line + strlen(label), NULL, 10) / KIB < settings.memory_reserve_mib)
        return error_set(err, FAULT_HOST_FULL, "the host is short of memory");
    return 0;
}

/* Many calls can wake one sandbox at once, but it must count only once. Returns true if `waker`
 * wakes a sandbox that `ours` or an earlier slot wakes too, or that is awake already. */
static bool wake_is_counted(const struct slot *waker, const struct claim *ours)
{
    const char *id = waker->claim.woken.text;
    const struct slot *first = table->slots;

    if (!id[0])
        return false;
    if (same(id, ours->woken.text))
        return true;

    const struct entry *entry = find(id);
    while (!same(first->claim.woken.text, id))
        first++;
    return first != waker || (entry && entry->awake);
}

static int try_to_reserve(unsigned count, bool are_new, struct error *err)
{
    LOCKED(&table->lock);
    uint64_t awake = 0, all = table->entry_count;

    own->reserved = 0;
    for (struct entry *entry = table->entries; entry < entries_end(); entry++)
        awake += entry->awake;
    for (struct slot *slot = table->slots; slot < slots_end(); slot++) {
        if (wake_is_counted(slot, &own->claim))
            continue;
        awake += slot->reserved;
        all += slot->reserved;
    }
    if (awake + count > settings.sandboxes_max || (are_new && all + count > USAGE_SANDBOXES_MAX))
        return error_set(err, FAULT_HOST_FULL, "the host has no room for more sandboxes");
    own->reserved = count;
    return 0;
}

void usage_promise_room(void)
{
    LOCKED(&table->lock);

    own->frees_room = true;
}

static bool room_is_promised(void)
{
    LOCKED(&table->lock);
    bool promised = false;

    for (struct slot *slot = table->slots; slot < slots_end(); slot++)
        promised |= slot->frees_room;
    return promised;
}

/* A sandbox can end without the service noticing, by its TTL or through the command line. The stale
 * entry matters only when a limit is reached. */
int usage_catch_up(void)
{
    for (int64_t end = deadline_in_ms(ROOM_TIMEOUT_MS); room_is_promised() && clock_now() < end;)
        usleep(RETRY_US);
    return usage_refresh();
}

int usage_reserve(unsigned count, bool are_new)
{
    struct error *err = last_error();

    TRY(check_memory(err));
    if (try_to_reserve(count, are_new, err) == 0)
        return 0;
    TRY(usage_catch_up());
    return try_to_reserve(count, are_new, err);
}

void amounts_add(struct amounts *sum, struct amounts more)
{
    sum->sandboxes += more.sandboxes;
    sum->memory_mib += more.memory_mib;
    sum->storage_bytes += more.storage_bytes;
}

void usage_claim(const struct claim *claim)
{
    LOCKED(&table->lock);

    own->claim = *claim;
}

/* A worker charges its bytes to the storage account before it drops its claim, and dropping the
 * claim takes the table's lock. So this count never misses those bytes. */
static struct usage count_usage(const struct claim *claim)
{
    struct usage usage = {.owned.storage_bytes = storage_used(claim->owner)};

    for (struct entry *entry = table->entries; entry < entries_end(); entry++) {
        if (!same(entry->owner.id, claim->owner.id))
            continue;
        usage.owned.sandboxes++;
        if (entry->awake && !same(entry->id.text, claim->woken.text))
            usage.owned.memory_mib += entry->memory_mib;
    }
    for (struct slot *slot = table->slots; slot < slots_end(); slot++) {
        if (slot != own && same(slot->claim.owner.id, claim->owner.id) &&
            !wake_is_counted(slot, claim))
            amounts_add(&usage.claimed, slot->claim.amounts);
    }
    return usage;
}

struct usage usage_count(const struct claim *claim)
{
    LOCKED(&table->lock);

    return count_usage(claim);
}

int usage_claim_if(const struct claim *claim, usage_judge *judge, const struct key *key)
{
    LOCKED(&table->lock);
    struct usage usage = count_usage(claim);

    TRY(judge(&usage, claim, key));
    own->claim = *claim;
    return 0;
}

unsigned usage_reserve_snapshot(void)
{
    LOCKED(&table->lock);
    unsigned count = 0;

    own->takes_snapshot = true;
    for (struct slot *slot = table->slots; slot < slots_end(); slot++)
        count += slot->takes_snapshot && same(slot->owner.id, own->owner.id);
    return count;
}

struct owner owner_of_key(const struct key *key)
{
    struct owner owner;

    text_copy(owner.id, sizeof owner.id, key->id);
    return owner;
}

const char *label_of_sandbox(const struct dayfly_info *info, const char *key)
{
    for (const char *const *label = info->labels; *label; label++) {
        const char *rest = text_after(*label, key);

        if (rest && rest[0] == '=')
            return rest + 1;
    }
    return "";
}

struct owner owner_of_sandbox(const struct dayfly_info *info)
{
    const char *id = label_of_sandbox(info, OWNER_LABEL);
    struct owner owner = {0};

    if (strlen(id) == KEY_ID_LENGTH)
        text_copy(owner.id, sizeof owner.id, id);
    return owner;
}

/* Adds or updates an entry. An empty owner or a size of 0 leaves the known value unchanged. */
static void note(const char *id, struct owner owner, bool awake, uint64_t memory_mib)
{
    LOCKED(&table->lock);
    struct entry *entry = find(id);

    if (!entry && table->entry_count < USAGE_SANDBOXES_MAX) {
        entry = &table->entries[table->entry_count];
        *entry = (struct entry){.last_used = clock_now()};
        text_copy(entry->id.text, sizeof entry->id.text, id);
        table->entry_count++;
    }
    if (entry) {
        entry->owner = owner.id[0] ? owner : entry->owner;
        entry->memory_mib = memory_mib ?: entry->memory_mib;
        entry->awake = awake;
        entry->last_seen = clock_now();
    }
}

void usage_note(const char *id, bool awake)
{
    note(id, (struct owner){0}, awake, 0);
}

static void drop(struct entry *entry)
{
    *entry = table->entries[table->entry_count - 1];
    table->entry_count--;
}

void usage_forget(const char *id)
{
    LOCKED(&table->lock);
    struct entry *entry = find(id);

    if (entry)
        drop(entry);
}

/* Returns a copy of the sandbox's entry, which is zeroed if the table has none. */
static struct entry look_up(const char *id)
{
    LOCKED(&table->lock);
    const struct entry *entry = find(id);

    return entry ? *entry : (struct entry){0};
}

struct owner usage_find(const char *id)
{
    return look_up(id).owner;
}

uint64_t usage_memory_mib(const char *id)
{
    return look_up(id).memory_mib;
}

bool usage_has_preview_settings(const char *id)
{
    return !look_up(id).has_plain_previews;
}

json_t *usage_list_owners(void)
{
    json_t *owners = json_object();
    LOCKED(&table->lock);

    for (const struct entry *entry = table->entries; entry < entries_end(); entry++) {
        if (entry->owner.id[0])
            json_object_set_new(owners, entry->id.text, json_string(entry->owner.id));
    }
    return owners;
}

bool usage_search(bool (*fits)(const char *id, const void *context), const void *context,
                  struct sandbox_id *found)
{
    LOCKED(&table->lock);

    for (struct entry *entry = table->entries; entry < entries_end(); entry++) {
        if (entry->owner.id[0] && fits(entry->id.text, context)) {
            *found = entry->id;
            return true;
        }
    }
    return false;
}

int usage_note_info(void *context, const struct dayfly_info *info)
{
    (void)context;
    note(info->id, owner_of_sandbox(info),
         info->keeper_pid != 0 || same(info->state, "unresponsive"), info->memory_mib);

    LOCKED(&table->lock);
    struct entry *entry = find(info->id);
    if (entry && owner_of_sandbox(info).id[0])
        entry->has_plain_previews = !label_of_sandbox(info, PRIVATE_PORTS_LABEL)[0] &&
                                    !label_of_sandbox(info, PREVIEW_HOST_LABEL)[0];
    return 0;
}

struct growth usage_growth(const char *id)
{
    return look_up(id).growth;
}

void usage_set_growth(const char *id, struct growth growth)
{
    LOCKED(&table->lock);
    struct entry *entry = find(id);

    if (entry)
        entry->growth = growth;
}

uint64_t usage_largest_overrun(struct owner owner)
{
    LOCKED(&table->lock);
    uint64_t largest = 0;

    for (struct entry *entry = table->entries; entry < entries_end(); entry++) {
        if (entry->growth.overran && same(entry->owner.id, owner.id))
            largest = MAX(largest, entry->growth.bytes);
    }
    return largest;
}

int usage_refresh(void)
{
    int64_t start = clock_now();

    TRY(dayfly_list(usage_note_info, NULL));

    LOCKED(&table->lock);
    for (size_t i = table->entry_count; i-- > 0;) {
        if (table->entries[i].last_seen < start)
            drop(&table->entries[i]);
    }
    return 0;
}

struct host_totals usage_totals(void)
{
    LOCKED(&table->lock);
    struct host_totals totals = {0};

    for (struct entry *entry = table->entries; entry < entries_end(); entry++)
        ++*(entry->awake ? &totals.awake : &totals.hibernated);
    for (struct slot *slot = table->slots; slot < slots_end(); slot++)
        totals.calls += slot->owner.id[0] || slot->use == USE_TUNNEL;
    return totals;
}
