# Bash completion for unspool.

_unspool_offer() {
    mapfile -t COMPREPLY < <(compgen "$@")
}

# Commands, options and choices come from the help. An empty answer falls back to file names.
_unspool() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} help value
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        help=$("${COMP_WORDS[0]}" --help | sed -nE 's/^  ([a-z]+)  .*/\1/p')
        _unspool_offer -W "$help --help --version" -- "$word"
        return
    fi
    help=$("${COMP_WORDS[0]}" help "${COMP_WORDS[1]}")
    if [[ $previous == -- ]]; then
        _unspool_offer -c -- "$word"
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        return
    elif [[ $word == -* ]]; then
        _unspool_offer -W "$(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help") --help" -- "$word"
    elif [[ $previous == --methods ]]; then
        _unspool_offer -P "${word%"${word##*,}"}" -W 'cfi emulation frame-pointer' -- "${word##*,}"
    else
        [[ $previous =~ ^-[a-z-]+$ ]] &&
            value=$(sed -nE "s/^  ((-., )?$previous|$previous, [^ ]+) ([^ ]+).*/\3/p" <<<"$help")
        if [[ $value == [[:lower:]]*'|'* ]]; then
            _unspool_offer -W "${value//|/ }" -- "$word"
        elif [[ $value == PID* || (-z $value && $help == *'--pid '*) ]]; then
            _unspool_offer -W "$(cd /proc && echo [0-9]*)" -- "$word"
        fi
    fi
}

complete -o default -F _unspool unspool
