# Completion for bash. tapdbg itself knows the candidates; where it has none, bash offers files.
_tapdbg() {
  # Bash has also split the line at each = and :, so those pieces are joined again.
  local words=() line=${COMP_LINE:0:COMP_POINT} word i
  for ((i = 0; i <= COMP_CWORD; ++i)); do
    word=${COMP_WORDS[i]}
    ((i < COMP_CWORD)) || word=${line##*[[:space:]]}
    if ((i == 0)) || [[ $line == [[:space:]]* ]]; then words+=("$word"); else words[-1]+=$word; fi
    line=${line#*"$word"}
  done
  words=("${words[@]//[\'\"]/}")
  words=("${words[@]/#\~\//$HOME/}")
  mapfile -t COMPREPLY < <("${words[0]}" generate completions -- "${words[@]:1}" 2>/dev/null | cut -f1)
}
complete -o default -F _tapdbg tapdbg
