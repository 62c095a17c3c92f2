/* Fuzzes the reading of what a guest says about its browser. Reading the result must not change
 * it. */
#include "service/front/view_state.h"
#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    fuzz_seed_text("{'number':1,'tabs':[{'id':1,'title':'a\\u202e\\n\u00e9'}],'cursor':'text',"
                   "'dialog':{'kind':'select','options':[{'label':'a'}]},'failure':{'port':1},"
                   "'downloads':[{'name':'a/b','state':'ready'}],'text':'a\\t'}");
    fuzz_seed_text("a%2f%ff%e2%80%ae.exe");
}

void fuzz_one(struct input input)
{
    struct blob given = {(uint8_t *)input.data, input.size};
    AUTO_FREE char *name = strndup((const char *)input.data, input.size);
    char encoded[12 * VIEW_NAME_MAX + 1];
    struct error err;

    view_name_encode(name, encoded, sizeof encoded);
    MUST(encoded[0] && !strpbrk(encoded, "\r\n\";/ "));
    json_decref(view_clipboard_read(&given, &err));

    AUTO_JSON *state = view_state_read(&given, &err);
    AUTO_FREE char *text = json_dumps(state, JSON_COMPACT);
    AUTO_JSON *again =
        text ? view_state_read(&(struct blob){(uint8_t *)text, strlen(text)}, &err) : NULL;
    MUST(!state || json_equal(state, again));
}
