#compdef tapdbg
# Completion for zsh. tapdbg itself knows the candidates; where it has none, zsh offers files.
local -a typed offers
typed=("${(@Q)words[1,CURRENT-1]}" "$PREFIX")
typed=("${(@)typed/#\~\//$HOME/}")
offers=(${(f)"$("$typed[1]" generate completions -- "${(@)typed[2,-1]}" 2>/dev/null)"})
offers=("${(@)offers%$'\t'}")
offers=("${(@)offers/$'\t'/:}")
compset -P 1 '--*='
_describe 'tapdbg' offers || _files
