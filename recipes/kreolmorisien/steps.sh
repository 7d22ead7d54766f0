# Sourced by the Morisien recipes, after env.sh.

# Makes the corpus $2 with the model $1: the official pairs, then back-translations of an English Bible less the
# Gospels and of the open Morisien text. That text is six times the pairs' size, so they are shown more often.
back_translate() {
    [ ! -f "$2/manifest.json" ] || return 0
    local work=$2-parts quickly=(--model "$1" --beam 1 ${device_options[@]+"${device_options[@]}"})
    creole-mt prepare --pair mfe-eng --dataset kreolmorisien --weight kreolmorisien=4 --out "$work/pairs"
    creole-mt prepare --pair hat-eng --dataset ebible/engbsb --no-gospels --out "$work/bible"
    [ -d "$work/english" ] ||
        creole-mt backtranslate "${quickly[@]}" --data "$work/pairs" --input "$work/bible/train.hat-eng.eng" \
            --src eng --licence "public domain" --out "$work/english"
    creole-mt backtranslate "${quickly[@]}" --data "$work/english" --dataset kreolmorisien --out "$2"
}
