/* The command line of dayfly-vmm. An input is its words, with spaces between them. */
#include "tests/fuzz/fuzz.h"
#include "vmm/options.h"

void fuzz_start(void)
{
    fuzz_seed_text(
        "firecracker --id a-1 --no-api --config-file=c --mmds-size-limit 7 --level Off -- x");
    fuzz_seed_text("a/b --start-time-us 1 --http-api-max-payload-size 2 --enable-pci -h");
}

void fuzz_one(struct input input)
{
    AUTO_FREE char *text = strndup((const char *)input.data, input.size);
    AUTO_FREE char **words = calloc(input.size + 2, sizeof *words);
    struct options options;
    struct error err;
    int count = 0;

    MUST(text && words);
    for (char *rest = text; rest;)
        words[count++] = strsep(&rest, " ");
    if (options_parse(&options, count, words, &err) < 0 || options.help || options.version)
        return;
    MUST(options.body_max <= GIB && options.metadata_max <= GIB);
    MUST(strlen(options.id) <= 64 && (options.config_file || !options.no_api));
}
