/* What a release has stored opens in every later one. tests/samples/README.md has the values. */
#include <fcntl.h>

#include "base/folder.h"
#include "net/policy.h"
#include "snapshot/mapping.h"
#include "snapshot/stack.h"
#include "store/keys.h"
#include "store/stored.h"
#include "store/template.h"
#include "tests/unit/test.h"
#include "virtio/backlog.h"

static struct manifest manifest;
static struct snapshot snapshot = SNAPSHOT_INIT;

static void open_snapshot(const char *path)
{
    AUTO_CLOSE int folder = folder_open(AT_FDCWD, path);

    assert_ok(manifest_read(&manifest, folder, &err));
    assert_ok(stored_open(&snapshot, &manifest, folder, path, STORED_WHOLE, &err));
}

static const uint8_t *contents(const struct fd_list *files)
{
    AUTO(stack_close) struct stack stack = {0};

    assert_ok(stack_open(&stack, files->fds[0], &err));
    for (size_t i = 1; i < files->count; i++)
        assert_ok(stack_add_layer(&stack, files->fds[i], &err));
    return stack_map(&stack, MAPPINGS_MAX, &err);
}

static const char *item(json_t *list, size_t index)
{
    return json_string_value(json_array_get(list, index));
}

TEST(stored_snapshot_1)
{
    AUTO(policy_free) struct policy policy = {0};

    open_snapshot(SAMPLES "/snapshot-1");
    ck_assert_str_eq(manifest.spec.template_name, "sample");
    ck_assert_str_eq(json_string_value(json_object_get(manifest.spec.labels, "job")), "sample");
    ck_assert(manifest.spec.cpus == 1 && manifest.spec.memory_mib == 16 &&
              manifest.ttl_ms == 60000);

    assert_ok(policy_load(&policy, snapshot.policy, &err));
    ck_assert(policy_allows_name(&policy, "www.example.com", 443));
    ck_assert(!policy_allows_name(&policy, "www.example.com", 80));
    ck_assert(policy_denies_name(&policy, "ads.example.com", 443));
    ck_assert(policy.proxy.kind == PROXY_SOCKS5 && policy.rate == MIB && policy.quota == GIB);
}

TEST(layer_1)
{
    open_snapshot(SAMPLES "/snapshot-1");

    const uint8_t *memory = contents(&snapshot.memory), *disk = contents(&snapshot.disk);
    ck_assert(memory[8 * MIB] == 1 && memory[8 * MIB + PAGE_BYTES] == 2);
    ck_assert_str_eq((const char *)disk, "in image");
    ck_assert_str_eq((const char *)disk + PAGE_BYTES, "in layer");
}

TEST(map_1)
{
    AUTO(layer_index_free) struct layer_index index = {0};
    AUTO_CLOSE int map = open(SAMPLES "/map-1", O_RDONLY);
    AUTO_CLOSE int top = file_holding("", 0);
    const struct layer_run runs[] = {{1, 2, RUN_DATA}, {255, 1, RUN_DATA}};

    ck_assert_int_eq(top_recover(top, map, MIB, &err), 1);
    assert_ok(layer_read_index(top, &index, &err));
    ck_assert_uint_eq(index.count, ARRAY_LEN(runs));
    ck_assert(memcmp(index.runs, runs, sizeof runs) == 0);
}

TEST(state_file_2)
{
    AUTO(state_reader_free) struct state_reader reader = {0};

    open_snapshot(SAMPLES "/snapshot-1");
    assert_ok(state_read(&reader, snapshot.state, &err));
    ck_assert(reader.version == 2 && state_next_is(&reader, "CONF"));
}

TEST(state_file_3)
{
    AUTO(state_reader_free) struct state_reader reader = {0};
    AUTO_CLOSE int file = open(SAMPLES "/state-3", O_RDONLY);
    struct backlog backlog = {0};
    struct queue queue = {0};

    assert_ok(state_read(&reader, file, &err));
    assert_ok(backlog_restore(&backlog, &queue, &reader, &err));
    assert_ok(state_expect_end(&reader, &err));
    ck_assert(reader.version == 3 && queue.next_available == 2);
    ck_assert(backlog.count == 2 && backlog.heads[0] == 7 && backlog.heads[1] == 3);
}

TEST(template_1)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;

    assert_ok(template_open(&template, AT_FDCWD, SAMPLES "/template-1", "sample", &err));
    ck_assert(template.spec.cpus == 2 && template.spec.memory_mib == 128 &&
              template.spec.disk_mib == 16);
    ck_assert_str_eq(item(template.packages, 1), "curl");
    ck_assert_str_eq(item(template.files, 1), "/srv/app");
    ck_assert_str_eq(item(template.environment, 0), "GREETING=hello");
    ck_assert_str_eq(item(template.setup, 0), "mkdir /srv/data");
    ck_assert_str_eq(template.start, "/srv/app");
    ck_assert_str_eq(template.ready, "curl -sf localhost:8000");
}

TEST(key_1)
{
    char text[] = "dfly_5a391e00_000000000000000000000000000000000000000000000000";
    struct key key;

    setenv("DAYFLY_HOME", SAMPLES "/key-1", 1);
    assert_ok(keys_authenticate(text, &key, &err));
    ck_assert(key.admin && key.sandboxes_max == 2 && key.snapshots_max == 3);
    ck_assert(key.memory_mib_max * MIB == 64 * GIB && key.storage_bytes_max == 100 * GIB);
    text[strlen(text) - 1] = '1';
    assert_fails(keys_authenticate(text, &key, &err), ENOENT, "no such key");
}
