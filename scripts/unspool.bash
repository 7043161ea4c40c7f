# Bash completion for unspool.

_unspool_offer() {
    mapfile -t COMPREPLY < <(compgen "$@")
}

_unspool_options() {
    local files='--sysroot --debug-dir --thread --no-source'
    local walking='--methods --max-frames'
    local printing='--exe --group --no-fold --source --verbose'
    local targets='--core --remote --memory --set-register --arch --load-address --explain --registers
        --baud --timeout --monitor --attach --detach --readable'
    case $1 in
    bt) echo "$files $walking $printing $targets --json --strict --output" ;;
    shell) echo "$files $walking $printing $targets" ;;
    profile) echo "$files $walking --output --rate --duration --format --wall --no-perf" ;;
    symbolize) echo "$files $printing --json --strict --output" ;;
    audit) echo '--starts --address --one-in --seed --declined --json' ;;
    esac
}

# An empty answer falls back to file names.
_unspool() {
    local command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _unspool_offer -W 'bt shell profile symbolize audit --help --version' -- "$word"
    elif [[ $previous == -- ]]; then
        _unspool_offer -c -- "$word"
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        return
    elif [[ $word == -* ]]; then
        _unspool_offer -W "$(_unspool_options "$command") --help" -- "$word"
    else
        case $previous in
        --methods) _unspool_offer -P "${word%"${word##*,}"}" -W 'cfi emulation frame-pointer' -- "${word##*,}" ;;
        --format) _unspool_offer -W 'folded svg pprof' -- "$word" ;;
        --starts) _unspool_offer -W 'known unknown' -- "$word" ;;
        --core | --exe | --output | -o | --sysroot | --debug-dir | --remote | --memory) ;;
        *) [[ $command == symbolize || $command == audit ]] ||
            _unspool_offer -W "$(cd /proc && echo [0-9]*)" -- "$word" ;;
        esac
    fi
}

complete -o default -F _unspool unspool
