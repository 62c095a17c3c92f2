/* Fuzzes the steps of an E2B template. No text of a step may add a line of its own to the
 * Dockerfile, or join two lines. */
#include "base/text.h"
#include "service/front/e2b/dockerfile.h"
#include "tests/fuzz/fuzz.h"

/* A user takes the most: a RUN that adds it, with a USER before and after. A variable takes one. */
#define LINES_PER_STEP 3
#define FIRST_LINES 7

void fuzz_start(void)
{
    fuzz_seed_text("{'image':'a/b:c','steps':[{'type':'RUN','args':['a\\nb','root'],'force':true},"
                   "{'type':'COPY','args':['a$','/b','u:g','0755'],'filesHash':'0a'},"
                   "{'type':'ENV','args':['A','b\\\\']},{'type':'WORKDIR','args':['/a b']},"
                   "{'type':'USER','args':['u']}]}");
}

void fuzz_one(struct input input)
{
    AUTO(dockerfile_free) struct dockerfile dockerfile = {0};
    struct error err;
    AUTO_JSON *request = json_parse(input.data, input.size, &err);
    json_t *steps = json_object_get(request, "steps"), *step;
    size_t lines_max = FIRST_LINES, index;

    if (dockerfile_compose(&dockerfile, json_get_string(request, "image") ?: "", steps, &err) < 0)
        return;
    json_array_foreach (steps, index, step)
        lines_max += 2 + MAX(LINES_PER_STEP, json_array_size(json_object_get(step, "args")));
    for (char *line, *rest = dockerfile.text; (line = strsep(&rest, "\r\n")) && rest;) {
        MUST(lines_max-- > 0);
        MUST(text_after(line, "FROM ") || text_after(line, "ADD ") || text_after(line, "USER ") ||
             text_after(line, "RUN [") || text_after(line, "COPY --from=files-") ||
             text_after(line, "ENV ") || text_after(line, "WORKDIR "));
        MUST(line[strlen(line) - 1] != '\\');
    }
}
