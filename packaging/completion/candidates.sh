# shellcheck shell=bash
# Completion code that bash and zsh share. It takes all verbs and flags from dayfly's own --help.

_dayfly_names() {
    case $1 in
    ID) dayfly ls --quiet ;;
    *) dayfly "$1" ls | sed '1d; s/ .*//' ;;
    esac
}

# The arguments are the word under the cursor, and then the words between "dayfly" and that word.
# Prints the possible completions, one per line. Prints nothing where a file name or free text
# belongs.
_dayfly_candidates() {
    local current=$1 previous='' group='' help word
    shift
    case ${1:-} in
    checkpoint | context | egress | fs | key | secret | snapshot | store | template) group=$1 && shift ;;
    esac
    if (($# == 0)); then
        dayfly ${group:+"$group"} --help |
            sed -n "/^Example/q; s/^  ${group:+$group }\([a-z]*\) .*/\1/p" | uniq
        return
    fi

    help=$(dayfly ${group:+"$group"} "$1" --help) || return
    for word in "$@"; do
        [[ $word != -- ]] || return
        previous=$word
    done
    if [[ $current == -* ]]; then
        sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]*\).*/\2/p' <<<"$help"
    elif [[ $previous == --template ]]; then
        _dayfly_names template
    elif [[ $previous == --from || $previous == --since ]]; then
        _dayfly_names snapshot
    elif [[ $previous == --secret || $previous == --remove-secret ]]; then
        _dayfly_names secret
    elif [[ $previous == --from-sandbox ]]; then
        _dayfly_names ID
    elif [[ $previous == -* ]] && grep -qE -- "^  (-., )?$previous(, --[a-z-]*)? [A-Z]" <<<"$help"; then
        return
    elif [[ ${help%%$'\n'*} == *' ID'* || $1 == merge ]]; then
        _dayfly_names ID
    elif [[ $group =~ ^(template|snapshot|secret)$ ]] && [[ ${help%%$'\n'*} == *' NAME'* ]]; then
        _dayfly_names "$group"
    fi
} 2>/dev/null
