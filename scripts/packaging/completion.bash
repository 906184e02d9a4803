# shellcheck shell=bash
# Bash completion for statreport. It reads commands, options and their choices from --help.

_statreport_commands() {
  "$1" --help | sed -nE '/^(Subcommands|SUBCOMMANDS):/,/^$/s/^  ([a-z]+) .*/\1/p'
}

# Prints "NAME,NAME TYPE" for each option.
_statreport_options() {
  "$@" --help | sed -nE 's/, +-/,-/g; s/^ {2,10}(-[^ ]+( [^ ]+)?).*/\1/p'
}

_statreport() {
  local statreport=$1 current=$2 previous=$3 command=() words='' names type i
  statreport=${statreport/#\~/$HOME}
  local commands
  commands=$(_statreport_commands "$statreport" 2>/dev/null)
  if ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then command=("${COMP_WORDS[1]}"); fi

  # What follows -- is another program's command line.
  for ((i = 1; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((i + 1))
    elif ((COMP_CWORD == i + 1)); then
      mapfile -t COMPREPLY < <(compgen -c -- "$current")
    fi
    return 0
  done

  while read -r names type; do
    if [[ $current == -* ]]; then
      words+=" ${names//,/ }"
    elif [[ ,$names, == *,"$previous",* && $type =~ \{(.*)\}|([a-z]+(\|[A-Za-z]+)+) ]]; then
      words=$(tr ',|' '  ' <<<"${BASH_REMATCH[1]}${BASH_REMATCH[2]}")
    fi
  done < <(_statreport_options "$statreport" "${command[@]}" 2>/dev/null)
  if ((COMP_CWORD == 1)) && [[ $current != -* ]]; then words=$commands; fi

  # With no match, the shell goes on to file names.
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _statreport statreport
