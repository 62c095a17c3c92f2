/* Fuzzes the parser of bundle manifests. An accepted manifest must name no file outside its
 * directory and no file twice, and must be written back as it was read. */
#include "tests/fuzz/fuzz.h"
#include "transfer/bundle.h"

#define INDEX "'index':'0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'"

void fuzz_start(void)
{
    fuzz_seed_text("{'version':1,'kind':'snapshot','name':'a','template':'b','files':["
                   "{'name':'state','size':1,'pages':1,'private':true," INDEX "},"
                   "{'name':'disk.31','size':8193,'pages':3," INDEX "}]}");
    fuzz_seed_text("{'version':1,'kind':'template','name':'a','template':'a','files':["
                   "{'name':'bake/disk','size':0,'pages':0," INDEX "}]}");
}

static bool is_plain(const char *name)
{
    return name[0] && name[0] != '.' && !strchr(name, '/');
}

void fuzz_one(struct input input)
{
    struct bundle bundle, again;
    struct error err;

    if (bundle_parse(&bundle, input.data, input.size, &err) < 0)
        return;
    MUST(is_plain(bundle.name) && is_plain(bundle.template_name));
    MUST(bundle.count <= BUNDLE_FILES_MAX);
    for (const struct bundle_file *file = bundle.files; file < bundle.files + bundle.count;
         file++) {
        bool baked = bundle.kind == BUNDLE_TEMPLATE && strncmp(file->name, "bake/", 5) == 0;

        MUST(is_plain(file->name + (baked ? 5 : 0)));
        MUST(strspn(file->contents.index, "0123456789abcdef") == sizeof file->contents.index - 1);
        MUST(file->size <= BUNDLE_FILE_SIZE_MAX);
        MUST(file->contents.pages <= howmany(file->size, PAGE_BYTES));
        for (const struct bundle_file *earlier = bundle.files; earlier < file; earlier++)
            MUST(strcmp(earlier->name, file->name) != 0);
    }

    AUTO_JSON *written = bundle_describe(&bundle);
    MUST(bundle_read(&again, written, &err) == 0);

    AUTO_JSON *rewritten = bundle_describe(&again);
    MUST(again.count == bundle.count && json_equal(written, rewritten));
}
