/* Fuzzes the recipe parser. An accepted recipe must be within the limits, and must parse the same
 * with a BOM and CRLF line endings. */
#include "sandbox/template/recipe.h"
#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    fuzz_seed_text("# A.\nfrom = base\npackages = a, b=1\npip = c>=1 'd < 2'\nnpm = @e/f # g\n"
                   "cpu = x86-64-v3\ncpus = 2\nmemory = 1.5 GiB\ndisk = 900\n");
    fuzz_seed_text("user = a:b\ncwd = /c\negress = public\nallow = d.test, *.e.test:80\n");
    fuzz_seed_text("image = docker://a\r\nrootfs = 'b c'\nfile = 'd e' /f\nenv = G='h' # m\n"
                   "setup = i \\\n j\nstart =\xc2\xa0k\nwarm = m\nready = l\\");
}

static bool is_within(json_t *recipe, const char *key, uint64_t min, uint64_t max)
{
    json_t *number = json_object_get(recipe, key);
    uint64_t value = (uint64_t)json_integer_value(number);

    return !number || (value >= min && value <= max);
}

/* The words under `key` become a program's arguments, so none may look like an option. */
static bool has_no_option(json_t *recipe, const char *key)
{
    json_t *words = json_object_get(recipe, key);

    for (size_t i = 0; i < json_array_size(words); i++) {
        if (json_string_value(json_array_get(words, i))[0] == '-')
            return false;
    }
    return true;
}

static json_t *parse_as_windows_saves_it(struct input input)
{
    AUTO_FREE char *text = malloc(3 + 2 * input.size + 1);
    struct error err;

    MUST(text);

    char *end = stpcpy(text, input.size > 0 && input.data[0] == 0xef ? "" : "\xef\xbb\xbf");
    for (size_t i = 0; i < input.size; i++) {
        if (input.data[i] == '\n' && (i == 0 || input.data[i - 1] != '\r'))
            *end++ = '\r';
        *end++ = (char)input.data[i];
    }
    return recipe_parse(text, (size_t)(end - text), ".", &err);
}

void fuzz_one(struct input input)
{
    struct error err;
    AUTO_JSON *recipe = recipe_parse((const char *)input.data, input.size, ".", &err);

    if (!recipe)
        return;

    const char *cpu = json_string_value(json_object_get(recipe, "cpu"));
    MUST(!cpu || recipe_check_cpu(cpu, &err) == 0);
    MUST(is_within(recipe, "cpus", 1, SPEC_CPUS_MAX));
    MUST(is_within(recipe, "memory", SPEC_MEMORY_MIB_MIN, SPEC_MEMORY_MIB_MAX));
    MUST(is_within(recipe, "disk", SPEC_DISK_MIB_MIN, SPEC_DISK_MIB_MAX));
    MUST(json_array_size(json_object_get(recipe, "file")) % 2 == 0);
    MUST(has_no_option(recipe, "packages") && has_no_option(recipe, "pip") &&
         has_no_option(recipe, "npm"));

    AUTO_JSON *again = parse_as_windows_saves_it(input);
    MUST(json_equal(recipe, again));
}
