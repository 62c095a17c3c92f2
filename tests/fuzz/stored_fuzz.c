/* The manifests of a stored snapshot and of a persistent sandbox, and a record.
 * What is accepted can be opened and tailored, or is refused. */
#include <fcntl.h>

#include "base/folder.h"
#include "sandbox/overrides.h"
#include "store/persistent.h"
#include "store/record.h"
#include "tests/fuzz/fuzz.h"

#define EMPTY "'0000000000000000'"

static int folder, text;

void fuzz_start(void)
{
    static const char *const files[] = {"state", "memory.0", "disk.0", "disk.1"};
    struct error err;

    folder = folder_open(AT_FDCWD, scratch_folder());
    text = file_behind_link(folder, STORED_MANIFEST);
    MUST(linkat(folder, STORED_MANIFEST, folder, PERSISTENT_MANIFEST, 0) == 0);
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        MUST(file_replace(folder, files[i], "", 0, &err) == 0);

    fuzz_seed_text("{'version':1,'template':'t','cpus':1,'memory_mib':1,'disk_mib':1,"
                   "'labels':{'a':'b'},'egress':{'mode':'allow','allow':['c.test']},'created':1,"
                   "'source':'00000000-0000-0000-0000-000000000000','taken':2,'ttl_ms':0,"
                   "'layer_bytes':0,'state':" EMPTY ",'memory':[" EMPTY "],'disk':[" EMPTY "," EMPTY
                   "],'disk_files':2,'id':'00000000-0000-0000-0000-000000000000'}");
}

static void read_as_the_others(struct input input)
{
    AUTO(snapshot_close) struct snapshot snapshot = SNAPSHOT_INIT;
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO(record_free) struct record record = {0};
    struct error err;

    if (record_parse(&record, input.data, input.size))
        MUST(sandbox_id_is_valid(record.id) && record.spec.template_name[0]);
    if (persistent_read_manifest(&manifest, folder, &err) == 0 &&
        persistent_recover(&snapshot, &manifest, folder, "fuzz", &err) == 0)
        MUST(snapshot.disk.count == 2);
}

void fuzz_one(struct input input)
{
    AUTO(snapshot_close) struct snapshot snapshot = SNAPSHOT_INIT;
    AUTO(manifest_free) struct manifest manifest = {0};
    struct error err;

    MUST(ftruncate(text, 0) == 0);
    patch(text, 0, input.data, input.size);
    read_as_the_others(input);
    if (manifest_read(&manifest, folder, &err) < 0 ||
        stored_open(&snapshot, &manifest, folder, "fuzz", STORED_WHOLE, &err) < 0)
        return;
    MUST(manifest.version == STORED_VERSION);
    MUST(snapshot.state >= 0 && snapshot.memory.count == 1 && snapshot.disk.count >= 1);
    overrides_apply(&(struct overrides){0}, &snapshot, &err);
}
