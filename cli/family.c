#include "cli/family.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* A longer line of forks is no longer indented. */
#define INDENT_SIZE 512

static json_t *rows;     /* the text of each, by a sandbox's id */
static json_t *children; /* their ids, by the id or the title of their parent, or by "" */

int family_add(const struct dayfly_info *info, const char *columns)
{
    char parent[128];

    rows = rows ?: json_object();
    children = children ?: json_object();
    text_format(parent, sizeof parent, "%s%s", info->snapshot[0] ? "snapshot " : "",
                info->snapshot[0] ? info->snapshot : info->parent);
    if (!json_object_get(children, parent))
        json_object_set_new(children, parent, json_array());
    return json_object_set_new(rows, info->id, json_sprintf("%s  %s", info->id, columns)) < 0 ||
           json_array_append_new(json_object_get(children, parent), json_string(info->id)) < 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): it is as deep as the host has sandboxes. */
static void print_children(const char *parent, char *indent, bool are_roots)
{
    json_t *ids = json_object_get(children, parent);
    size_t length = strlen(indent);

    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        bool is_last = i + 1 == json_array_size(ids);

        printf("%s%s%s\n", indent,
               are_roots ? ""
               : is_last ? "└─ "
                         : "├─ ",
               json_get_string(rows, id));
        if (!are_roots && length + sizeof "│  " < INDENT_SIZE)
            text_append(indent, INDENT_SIZE, "%s", is_last ? "   " : "│  ");
        print_children(id, indent, false);
        indent[length] = '\0';
    }
}

void family_print(void)
{
    char indent[INDENT_SIZE] = "";
    const char *parent;
    json_t *ids;

    print_children("", indent, true);
    json_object_foreach (children, parent, ids) {
        if (!parent[0] || json_object_get(rows, parent))
            continue;
        printf("%s%s\n", printable(parent).text,
               text_after(parent, "snapshot ") ? "" : "  (not listed)");
        print_children(parent, indent, false);
    }
}
