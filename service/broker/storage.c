#include "service/broker/storage.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/text.h"
#include "service/broker/own_templates.h"
#include "service/broker/shared.h"
#include "store/build_cache.h"
#include "store/sizes.h"
#include "store/stored.h"

#define ACCOUNTS_MAX USAGE_SANDBOXES_MAX

struct account {
    struct owner owner;
    uint64_t measured;
    uint64_t charged;  /* bytes added since the latest measurement began */
    uint64_t settling; /* bytes added before it began, which count until it finishes */
};

static struct {
    pthread_mutex_t lock;
    size_t count;
    struct account each[ACCOUNTS_MAX];
} * accounts;

/* This lock is held for the whole of a measurement, so that only one runs at a time. */
static struct {
    pthread_mutex_t lock;
    int64_t began; /* when the latest finished measurement began */
} * turn;

struct survey {
    json_t *templates; /* an object whose keys are the inodes of the templates' files */
    json_t *files;     /* for each owner, an object: the bytes of each inode */
    json_t *disks;
    dev_t device; /* the device that holds the store */
};

static uint64_t total_of(const struct account *account)
{
    return account->measured + account->charged + account->settling;
}

static struct account *find(const char *id)
{
    for (size_t i = 0; i < accounts->count; i++) {
        if (strcmp(accounts->each[i].owner.id, id) == 0)
            return &accounts->each[i];
    }
    return NULL;
}

/* Finds an owner's account, or adds one, reusing an empty account if there is one. Returns NULL if
 * the table is full. */
static struct account *find_or_add(const char *id)
{
    struct account *account = find(id);
    size_t place = 0;

    if (account)
        return account;
    while (place < accounts->count && total_of(&accounts->each[place]) > 0)
        place++;
    if (place == ACCOUNTS_MAX)
        return NULL;
    text_copy(accounts->each[place].owner.id, sizeof(struct owner), id);
    accounts->count = MAX(accounts->count, place + 1);
    return &accounts->each[place];
}

uint64_t storage_used(struct owner owner)
{
    LOCKED(&accounts->lock);
    const struct account *account = find(owner.id);

    return account ? total_of(account) : 0;
}

void storage_charge(struct owner owner, uint64_t bytes)
{
    LOCKED(&accounts->lock);
    struct account *account = find_or_add(owner.id);

    if (account)
        account->charged += bytes;
}

/* Returns the object `name` in `parent`, which it adds if need be. */
static json_t *member(json_t *parent, const char *name)
{
    if (!json_object_get(parent, name))
        json_object_set_new(parent, name, json_object());
    return json_object_get(parent, name);
}

/* Recognizes a template's file by its path, so that an image stays free of charge after its
 * template has been rebuilt or removed. The path is a name in a snapshot's directory, or a
 * descriptor's link in /proc, which may end in " (deleted)". */
static bool is_of_template(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;

    return text_after(name, "memory.0") || text_after(name, "disk.0") ||
           text_after(name, TEMPLATE_ROOT_DISK) || strstr(path, "/" TEMPLATE_BAKE "/");
}

/* Enters each file of a folder into `files`, and returns the bytes of those that are not memory.
 * The folder may be a keeper's descriptors in /proc, since most live layers have no other name. A
 * template's files are entered only if they are of a size, or `template` is a key's own. */
static uint64_t add_folder(const struct survey *survey, json_t *files, int dir, const char *path,
                           const char *template)
{
    AUTO(folder_close) DIR *listing = folder_list(dir, path);
    uint64_t disk_bytes = 0;

    for (const char *name; listing && (name = folder_next(listing));) {
        char target[PATH_MAX], inode[24];
        struct stat info;

        if (fstatat(dirfd(listing), name, &info, 0) < 0 || !S_ISREG(info.st_mode) ||
            info.st_dev != survey->device || info.st_mode & S_IXUSR)
            continue;

        ssize_t length = readlinkat(dirfd(listing), name, target, sizeof target - 1);
        json_int_t bytes = info.st_blocks * S_BLKSIZE;
        target[MAX(length, 0)] = '\0';
        text_format(inode, sizeof inode, "%" PRIx64, (uint64_t)info.st_ino);
        if (is_of_template(length > 0 ? target : name)) {
            bool is_charged = info.st_mode & SIZES_MODE_MARK || own_template_owner(template).id[0];

            json_object_set_new(is_charged ? files : survey->templates, inode, json_integer(bytes));
            continue;
        }
        json_object_set_new(files, inode, json_integer(bytes));
        disk_bytes += text_after(name, "memory") || text_after(name, "state") ? 0 : (uint64_t)bytes;
    }
    return disk_bytes;
}

/* Enters the root disk and the bake that a template's folder has, or that of one of its sizes. */
static void add_images(const struct survey *survey, json_t *files, int parent, const char *path,
                       const char *template)
{
    AUTO_CLOSE int folder = folder_open(parent, path);
    char inode[24];
    struct stat info;

    add_folder(survey, files, folder, TEMPLATE_BAKE, template);
    if (fstatat(folder, TEMPLATE_ROOT_DISK, &info, 0) == 0 &&
        text_format(inode, sizeof inode, "%" PRIx64, (uint64_t)info.st_ino))
        json_set_number(files, inode, (uint64_t)info.st_blocks * S_BLKSIZE);
}

/* A shared template is free of charge. So is the copy of a key's own that a node has pulled, since
 * the node that built it counts it. A size of a shared template counts for each key that holds on
 * to it, and add_folder finds those. */
static void add_templates(const struct survey *survey)
{
    AUTO_CLOSE int store = home_find(HOME_TEMPLATES);
    AUTO(folder_close) DIR *listing = folder_list(store, ".");

    for (const char *name; listing && (name = folder_next(listing));) {
        AUTO_CLOSE int folder = folder_open(store, name);
        AUTO(folder_close) DIR *sizes = folder_list(folder, TEMPLATE_SIZES);
        struct owner owner = own_template_owner(name);
        json_t *owners = owner.id[0] ? member(survey->files, owner.id) : survey->templates;

        add_images(survey, folder_has(folder, TEMPLATE_FOREIGN) ? survey->templates : owners,
                   folder, ".", name);
        for (const char *size; owner.id[0] && sizes && (size = folder_next(sizes));)
            add_images(survey, owners, dirfd(sizes), size, name);
    }
}

static void add_build_caches(const struct survey *survey)
{
    AUTO_CLOSE int store = home_find(HOME_BUILD_CACHES);
    AUTO(folder_close) DIR *listing = folder_list(store, ".");

    for (const char *name; listing && (name = folder_next(listing));) {
        AUTO_CLOSE int folder = folder_open(store, name);
        struct owner owner = own_template_owner(name);

        if (owner.id[0])
            add_folder(survey, member(survey->files, owner.id), folder, BUILD_CACHE,
                       BUILDER_TEMPLATE);
    }
}

/* A key's snapshots are named "ID.NAME". */
static int add_snapshot(void *context, const struct dayfly_snapshot_info *info)
{
    const struct survey *survey = context;
    AUTO_CLOSE int store = home_find(HOME_SNAPSHOTS);
    struct owner owner;

    text_copy(owner.id, sizeof owner.id, info->name);
    if (strlen(info->name) > KEY_ID_LENGTH && info->name[KEY_ID_LENGTH] == '.')
        add_folder(survey, member(survey->files, owner.id), store, info->name, info->template_name);
    return 0;
}

static void add_checkpoints(const struct survey *survey, json_t *files,
                            const struct dayfly_info *info)
{
    AUTO_CLOSE int folder = home_find_entry(HOME_CHECKPOINTS, info->id);
    AUTO(folder_close) DIR *listing = folder < 0 ? NULL : folder_list(folder, ".");

    for (const char *name; listing && (name = folder_next(listing));) {
        AUTO(manifest_free) struct manifest manifest = {0};
        AUTO_CLOSE int checkpoint = folder_open(folder, name);

        /* A restore may have given the sandbox another template since. */
        manifest_read(&manifest, checkpoint, &(struct error){0});
        add_folder(survey, files, checkpoint, ".", manifest.spec.template_name);
    }
}

static int add_sandbox(void *context, const struct dayfly_info *info)
{
    const struct survey *survey = context;
    struct owner owner = info->labels[0] ? owner_of_sandbox(info) : usage_find(info->id);

    if (!owner.id[0])
        return 0;

    AUTO_CLOSE int hibernated = home_find(HOME_HIBERNATED);
    AUTO_CLOSE int persistent = home_find(HOME_PERSISTENT);
    json_t *files = member(survey->files, owner.id);
    uint64_t disk_bytes = add_folder(survey, files, hibernated, info->id, info->template_name);
    uint64_t stopped_bytes = add_folder(survey, files, persistent, info->id, info->template_name);
    disk_bytes = disk_bytes ?: stopped_bytes;
    add_checkpoints(survey, files, info);
    if (info->keeper_pid) {
        char descriptors[32];

        text_format(descriptors, sizeof descriptors, "/proc/%" PRIu64 "/fd", info->keeper_pid);
        disk_bytes = add_folder(survey, files, AT_FDCWD, descriptors, info->template_name);
    }

    /* If none of its files was found, count the size that the sandbox reports, although it may
     * share some of those bytes. */
    if (disk_bytes == 0)
        json_set_number(files, info->id, info->disk_used_bytes);
    if (disk_bytes == 0 || info->keeper_pid)
        disk_bytes = info->disk_used_bytes;
    if (survey->disks && info->cpus > 0)
        json_object_set_new(member(survey->disks, owner.id), info->id,
                            json_integer((json_int_t)disk_bytes));
    return 0;
}

static void begin_settling(void)
{
    LOCKED(&accounts->lock);

    for (size_t i = 0; i < accounts->count; i++) {
        accounts->each[i].settling += accounts->each[i].charged;
        accounts->each[i].charged = 0;
    }
}

/* Replaces each owner's files with their sum. */
static void add_up(const struct survey *survey)
{
    const char *id, *inode;
    json_t *files, *bytes;

    json_object_foreach (survey->files, id, files) {
        json_int_t sum = 0;

        json_object_foreach (files, inode, bytes)
            sum += json_object_get(survey->templates, inode) ? 0 : json_integer_value(bytes);
        json_object_set_new(survey->files, id, json_integer(sum));
    }
}

static void settle(json_t *sums)
{
    LOCKED(&accounts->lock);
    const char *id;
    json_t *sum;

    for (struct account *one = accounts->each; one < accounts->each + accounts->count; one++) {
        one->measured = (uint64_t)json_get_integer(sums, one->owner.id);
        one->settling = 0;
    }
    json_object_foreach (sums, id, sum) {
        struct account *account = find_or_add(id);

        if (account)
            account->measured = (uint64_t)json_integer_value(sum);
    }
}

static int measure(json_t *disks)
{
    struct error *err = last_error();
    AUTO_CLOSE int store = home_open(HOME_DISKS, err);
    AUTO_JSON *templates = json_object();
    AUTO_JSON *files = json_object();
    struct stat info;

    TRY(store);
    if (fstat(store, &info) < 0)
        return error_errno(err, "cannot measure the store");

    struct survey survey = {templates, files, disks, info.st_dev};
    begin_settling();
    TRY(dayfly_list(add_sandbox, &survey));
    dayfly_snapshot_list(add_snapshot, &survey);
    add_templates(&survey);
    add_build_caches(&survey);
    add_up(&survey);
    settle(files);
    return 0;
}

/* Callers that were waiting for the lock at the same time share one measurement. */
int storage_measure(json_t *disks)
{
    int64_t asked = clock_now();
    LOCKED(&turn->lock);
    int64_t began = clock_now();

    if (!disks && turn->began > asked)
        return 0;
    TRY(measure(disks));
    turn->began = began;
    return 0;
}

int storage_open(void)
{
    if (!(accounts = shared_create(sizeof *accounts, last_error())) ||
        !(turn = shared_create(sizeof *turn, last_error())))
        return -1;
    return storage_measure(NULL);
}
