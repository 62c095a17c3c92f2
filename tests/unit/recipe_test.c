#include "base/text.h"
#include "sandbox/template/recipe.h"
#include "tests/unit/test.h"

static json_t *parse(const char *text)
{
    return recipe_parse(text, strlen(text), "/here", &err);
}

/* Single quotes in the JSON stand for double ones. */
static const struct {
    const char *text, *json;
} accepted[] = {
    {"", "{}"},
    {"# cpus = 2 \\\n\n  # more\ncpus = 3", "{'cpus':3}"},
    {"\xef\xbb\xbf CPUs\t=\xc2\xa0 2 \r\nmemory=1G\rdisk = \"2 GiB\"\n",
     "{'cpus':2,'memory':1024,'disk':2048}"},
    {"cpu = 'x86-64-v3' # why\ncpus = 2", "{'cpu':'x86-64-v3','cpus':2}"},
    {"cpu = host", "{'cpu':'host'}"},
    {"from = agent # why", "{'from':'agent'}"},
    {"packages = git, g++ make\npackages = jq=1.6-2",
     "{'packages':['git','g++','make','jq=1.6-2']}"},
    {"pip = a>=1,<2, b[x] \"c >= 3\"", "{'pip':['a>=1,<2','b[x]','c >= 3']}"},
    {"npm = @scope/a@1 b", "{'npm':['@scope/a@1','b']}"},
    {"file = \"a b\" /c\nfile = /d e", "{'file':['/here/a b','/c','/d','e']}"},
    {"env = A = \"b c\"\nenv = D=e=f#g\nenv = H=", "{'env':['A=b c','D=e=f#g','H=']}"},
    {"env = A=b  # note\nenv = C=d\t#e\nenv = F= # none", "{'env':['A=b','C=d','F=']}"},
    {"env = A=b\xc2\xa0# pasted\ncpus = 2\xc2\xa0# too", "{'env':['A=b'],'cpus':2}"},
    {"env = A=#fff # white\nenv = B=c/#d", "{'env':['A=#fff','B=c/#d']}"},
    {"env = A=\"b # c\" # \"note\"\nenv = D = ' #e' # it's", "{'env':['A=b # c','D= #e']}"},
    {"env = A=x\"5\\\" #b\" # note", "{'env':['A=x\\'5\\\\\\' #b\\'']}"},
    {"env = A=\"b\"# note", "{'env':['A=b']}"},
    {"env = A=-t 'b # c' # note", "{'env':['A=-t 'b # c'']}"},
    {"env = A=it's # Bob's\nenv = B='c # d", "{'env':['A=it's','B='c']}"},
    {"file = \"a #1\" /b # note", "{'file':['/here/a #1','/b']}"},
    {"Warm = node -v # c\r\nwarm=git", "{'warm':['node -v # c','git']}"},
    {"setup = a=1 b # c\nsetup = d", "{'setup':['a=1 b # c','d']}"},
    {"start = a \\\n   b \\ \r\n c", "{'start':'a b c'}"},
    {"\\\nready = a \\\nb", "{'ready':'a b'}"},
    {"ready = a \\", "{'ready':'a'}"},
    {"Bake_Start = YES # why", "{'bake_start':true}"},
    {"bake_start = 'false'", "{'bake_start':false}"},
    {"image = docker://a:1", "{'image':'docker://a:1'}"},
    {"image = a:1", "{'image':'/here/a:1'}"},
    {"rootfs = a b.tar", "{'rootfs':'/here/a b.tar'}"},
};

TEST_EACH(a_recipe_is_read_as_written, accepted)
{
    AUTO_JSON *recipe = parse(accepted[row].text);
    ck_assert_msg(recipe, "%s", err.message);

    AUTO_FREE char *json = json_dumps(recipe, JSON_COMPACT);
    for (char *quote = json; (quote = strchr(quote, '"'));)
        *quote = '\'';
    ck_assert_str_eq(json, accepted[row].json);
}

static const struct {
    const char *text, *words;
} refused[] = {
    {"\r\n\r\ncores = 1", "line 3: there is no key \"cores\""},
    {"cpu = x86-64-v5", "\"cpu\" must be one of host, x86-64-v2, x86-64-v3, x86-64-v4"},
    {"cpu = host\ncpu = host", "line 2: \"cpu\" is set twice"},
    {"setup = a \\\nb\nmemory: 1G", "line 3: expected \"key = value\""},
    {"cpus = \\\n0", "line 1: \"cpus\" must be a number from 1 to 32"},
    {"bake_start = maybe", "\"bake_start\" must be yes or no"},
    {"cpus = 33", "from 1 to 32"},
    {"cpus = 1\ncpus = 1", "line 2: \"cpus\" is set twice"},
    {"memory = 127", "from 128M to 1024G"},
    {"disk = 1025G", "from 16M to 1024G"},
    {"disk = # none", "\"disk\" has no value"},
    {"packages = --hook", "no Debian package's name"},
    {"packages = a;b", "no Debian package's name"},
    {"pip = -r list", "no pip package's name"},
    {"npm = ../folder", "no npm package's name"},
    {"file = a", "SOURCE DESTINATION"},
    {"file = a b c", "quote a path with spaces"},
    {"env = A", "NAME=VALUE"},
    {"env = A # B=c", "NAME=VALUE"},
    {"env = A B=c", "NAME=VALUE"},
    {"setup = caf\xe9", "line 1: the value is not UTF-8"},
};

TEST_EACH(a_mistake_is_named, refused)
{
    ck_assert_ptr_null(parse(refused[row].text));
    assert_contains(err.message, refused[row].words);
    ck_assert_int_eq(err.code, EINVAL);
}

static const char *const with_relative_paths[] = {"file = a /b", "rootfs = a", "image = a"};

TEST_EACH(a_recipe_with_no_file_takes_only_absolute_paths, with_relative_paths)
{
    AUTO_JSON *absolute = recipe_from_text("file = /a b\nimage = docker://c", &err);

    ck_assert_msg(absolute, "%s", err.message);
    ck_assert_ptr_null(recipe_from_text(with_relative_paths[row], &err));
    assert_contains(err.message, "the recipe: line 1: \"a\" must be an absolute path");
}

TEST(a_number_for_cpu_points_to_cpus)
{
    ck_assert_ptr_null(parse("cpu = 4"));
    assert_contains(err.hint, "\"cpus\"");
}

TEST(utf_16_is_refused_with_a_hint)
{
    ck_assert_ptr_null(recipe_parse("\xff\xfe#\0", 4, ".", &err));
    assert_contains(err.hint, "UTF-16");
}

/* A row whose `mib` is 0 expects the text to be refused. */
static const struct {
    const char *text;
    uint64_t mib;
} sizes[] = {
    {"512", 512}, {"512mb", 512}, {"2G", 2048}, {"1.5 GiB", 1536}, {"", 0},
    {"G", 0},     {"-1", 0},      {"1,5G", 0},  {"2GG", 0},        {"18446744073709551617", 0},
};

TEST_EACH(a_size_has_a_unit_or_is_mib, sizes)
{
    uint64_t mib = 0;

    ck_assert_int_eq(text_to_mib(sizes[row].text, &mib), sizes[row].mib != 0);
    ck_assert_uint_eq(mib, sizes[row].mib);
}

TEST(merging_grows_lists_and_replaces_the_rest)
{
    AUTO_JSON *base = parse("setup = a\ncpus = 1\nstart = b");
    AUTO_JSON *more = parse("setup = c\ncpus = 2");
    AUTO_JSON *both = parse("setup = a\nsetup = c\ncpus = 2\nstart = b");

    assert_ok(recipe_merge(base, more, &err));
    ck_assert(json_equal(base, both));
}
