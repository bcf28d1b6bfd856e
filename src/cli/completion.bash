# shellcheck shell=bash
# Bash completion for weir. The options come from --help, so they cannot fall behind.
_weir() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        mapfile -t COMPREPLY < <(compgen -W 'run status results --help --version' -- "$word")
    elif [[ $previous == --halt ]]; then
        mapfile -t COMPREPLY < <(compgen -W 'never now,fail=1 soon,fail=1' -- "$word")
    elif [[ $word == -* ]]; then
        local options
        options=$("${COMP_WORDS[0]}" "${COMP_WORDS[1]}" --help 2>/dev/null |
            sed -nE 's/^ +(-., )*(--[a-z-]+).*/\2/p')
        mapfile -t COMPREPLY < <(compgen -W "$options --help" -- "$word")
    elif [[ $previous == run && $word != */* ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$word")
    fi
}
complete -o default -F _weir weir
