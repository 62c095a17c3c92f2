#include "net/rule_list.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/lines.h"
#include "net/policy.h"

int rule_list_add(json_t *list, const char *typed, struct error *err)
{
    char text[RULE_TEXT_SIZE];
    struct rule rule;

    TRY(rule_parse(&rule, typed, err));
    rule_format(&rule, text);
    if (json_array_size(list) == POLICY_RULES_MAX)
        return error_set(err, EINVAL, "a list has at most %d rules", POLICY_RULES_MAX);
    if (json_array_append_new(list, json_string(text)) < 0)
        return error_set(err, ENOMEM, "out of memory");
    return 0;
}

int rule_list_add_lines(json_t *list, const char *text, size_t size, struct error *err)
{
    AUTO_FREE char *copy = lines_copy(text, size, err);
    unsigned number = 1;

    if (!copy)
        return -1;
    for (char *rest = copy; rest; number++) {
        char *line = lines_next(&rest);

        lines_cut_comment(line);
        if (line[0] && rule_list_add(list, line, err) < 0)
            return error_wrap(err, "line %u", number);
    }
    return 0;
}

int rule_list_add_file(json_t *list, const char *path, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    TRY(file_read(AT_FDCWD, path, RULE_FILE_SIZE_MAX, &text, err));
    if (rule_list_add_lines(list, (char *)text.data, text.size, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}
