/* Fuzzes the parser of template manifests. An accepted manifest must be within the limits, and its
 * lists must hold only strings. */
#include <fcntl.h>

#include "base/file.h"
#include "base/folder.h"
#include "sandbox/template/recipe.h"
#include "store/template.h"
#include "tests/fuzz/fuzz.h"

static int folder, manifest;

void fuzz_start(void)
{
    struct error err;

    folder = folder_open(AT_FDCWD, scratch_folder());
    manifest = file_behind_link(folder, TEMPLATE_MANIFEST);
    MUST(file_replace(folder, TEMPLATE_ROOT_DISK, "", 0, &err) == 0);

    fuzz_seed_text("{'version':1,'built':1,'cpus':1,'memory':512,'disk':8192,'packages':['a'],"
                   "'file':['0/b','/c'],'env':['D=e'],'setup':['f'],'start':'g','ready':'h'}");
    fuzz_seed_text("{'version':1,'built':1,'cpu':'x86-64-v4','cpus':1,'memory':1,'disk':1}");
    fuzz_seed_text("{'version':2,'cpus':[]}");
}

static void check_strings(json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);

        MUST(json_is_string(item) && strlen(json_string_value(item)) == json_string_length(item));
    }
}

void fuzz_one(struct input input)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    struct error err;

    MUST(ftruncate(manifest, 0) == 0);
    patch(manifest, 0, input.data, input.size);
    if (template_open(&template, folder, ".", "fuzz", &err) < 0)
        return;
    MUST(template.version == TEMPLATE_VERSION);
    MUST(template.cpu_level <= CPU_V4);
    MUST(template.spec.cpus >= 1 && template.spec.cpus <= SPEC_CPUS_MAX);
    MUST(template.spec.memory_mib >= 1 && template.spec.memory_mib <= SPEC_MEMORY_MIB_MAX);
    MUST(template.spec.disk_mib >= 1 && template.spec.disk_mib <= SPEC_DISK_MIB_MAX);
    check_strings(template.packages);
    check_strings(template.files);
    check_strings(template.environment);
    check_strings(template.setup);
}
