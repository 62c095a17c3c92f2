#include "net/rule.h"

#include <errno.h>
#include <string.h>

#include "base/lines.h"
#include "base/text.h"

#define LABEL_MAX 63
#define TYPED_MAX 512

bool host_name_clean(char name[HOST_NAME_SIZE], const char *text, size_t length)
{
    size_t label = 0;

    length -= length > 0 && text[length - 1] == '.';
    if (length >= HOST_NAME_SIZE)
        return false;
    for (size_t i = 0; i < length; i++) {
        name[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
        if (name[i] == '.' ? label == 0
                           : !text_is_name((char[]){name[i], '\0'}, 1, "-_") || label == LABEL_MAX)
            return false;
        label = name[i] == '.' ? 0 : label + 1;
    }
    name[length] = '\0';
    return label > 0;
}

/* A name may not end in a number, because other programs read "127.1" and "0x7f000001" as
 * addresses. */
static bool ends_in_a_number(const char *name)
{
    const char *dot = strrchr(name, '.');
    const char *last = dot ? dot + 1 : name;

    return !last[strspn(last, "0123456789")] || text_after(last, "0x");
}

/* Each parsing step from here to read_rule returns a description of the error, or NULL. */

static const char *cut_url(char **text)
{
    char *scheme_end = strstr(*text, "://");

    if (scheme_end) {
        *scheme_end = '\0';
        if (!text_is_name(*text, 32, "+-"))
            return "it starts like a URL, and is none";
        *text = scheme_end + 3;
    }

    size_t length = strlen(*text);
    if (length > 0 && (*text)[length - 1] == '/')
        (*text)[length - 1] = '\0';
    if (scheme_end && strpbrk(*text, "/?#"))
        return "a rule covers a whole host, and cannot name a path";
    return strchr(*text, '@') ? "a rule cannot name a user" : NULL;
}

static const char *cut_port(char *text, uint16_t *port)
{
    char *colon = strchr(text, ':');
    uint64_t number;

    if (!colon)
        return NULL;
    if (text[0] == '[' || strchr(colon + 1, ':'))
        return "sandboxes have no IPv6";
    if (!text_to_number(colon + 1, UINT16_MAX, &number) || number == 0)
        return "a port is one number from 1 to 65535";
    *colon = '\0';
    *port = (uint16_t)number;
    return NULL;
}

static const char *read_name(struct rule *rule, const char *text)
{
    rule->subdomains = text_after(text, "*.") != NULL;
    text += rule->subdomains ? 2 : 0;

    if (text[0] == '.')
        return "write \"name\" for the name itself, and \"*.name\" for those below it";
    if (strchr(text, '*'))
        return "the only wildcard is \"*.\" before a name";
    if (strchr(text, '/'))
        return "it is no range such as 192.0.2.0/24, and a rule cannot name a path";
    if (!host_name_clean(rule->name, text, strlen(text)))
        return "a name has letters, digits, '-' and '_' between dots; write others in their xn-- "
               "form";
    return ends_in_a_number(rule->name)
               ? "an address is four numbers from 0 to 255, with no leading zeros"
               : NULL;
}

static const char *read_rule(struct rule *rule, char *text)
{
    const char *fault;

    if (strpbrk(text, " \t,;"))
        return "give one rule at a time";
    if ((fault = cut_url(&text)) || (fault = cut_port(text, &rule->port)))
        return fault;

    struct range range;
    if (!range_parse(text, &range))
        return read_name(rule, text);
    rule->range = range;
    return range_has(range, range.address) ? NULL : "it is not the start of a range of that size";
}

int rule_parse(struct rule *rule, const char *text, struct error *err)
{
    char copy[TYPED_MAX];

    *rule = (struct rule){0};

    const char *fault =
        text_copy(copy, sizeof copy, text) ? read_rule(rule, lines_trim(copy)) : "it is too long";
    return fault ? error_set(err, EINVAL, "the rule \"%.100s\" is refused: %s", text, fault) : 0;
}

void rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE])
{
    text_format(text, RULE_TEXT_SIZE, "%s%s", rule->subdomains ? "*." : "",
                rule->name[0] ? rule->name : address_format(rule->range.address).text);
    if (!rule->name[0] && rule->range.prefix < 32)
        text_append(text, RULE_TEXT_SIZE, "/%u", rule->range.prefix);
    if (rule->port)
        text_append(text, RULE_TEXT_SIZE, ":%u", rule->port);
}

bool rule_matches_port(const struct rule *rule, uint16_t port)
{
    return rule->port == 0 || port == 0 || rule->port == port;
}

bool rule_matches_name(const struct rule *rule, const char *name, uint16_t port)
{
    size_t length = strlen(name), own = strlen(rule->name);

    if (own == 0 || !rule_matches_port(rule, port))
        return false;
    if (!rule->subdomains)
        return strcmp(name, rule->name) == 0;
    return length > own && name[length - own - 1] == '.' &&
           strcmp(name + length - own, rule->name) == 0;
}
