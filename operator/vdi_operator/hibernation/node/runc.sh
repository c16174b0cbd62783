#!/bin/sh
# The runtime behind the RuntimeClass vdi-hibernation. It is the system's runc, but for three commands.
home=${0%/*}
command='' bundle=. container='' previous=''

for word; do
  case $previous in
    --bundle) bundle=$word ;;
    --root | --log | --log-format | --criu | --rootless | --pid-file | --console-socket) ;;
    *)
      case $word in
        -*) ;;
        *) if [ -z "$command" ]; then command=$word; else container=${container:-$word}; fi ;;
      esac
      ;;
  esac
  previous=$word
done

# Python takes too long to start for every container. Each file in held/ holds a Pod's UID.
concerns_a_checkpoint() {
  set -- -e '"VDI_RESTORE='
  for held in "$home"/held/*; do
    [ ! -f "$held" ] || set -- "$@" -f "$held"
  done
  grep -qsF "$@" "$bundle/config.json"
  [ $? != 1 ]
}

case $command in
  create)
    if concerns_a_checkpoint; then exec python3 -I -S "$home/node.pyz" create "$@"; fi
    ;;
  start)
    # A restored container runs already.
    if [ -f "$home/restored/$container" ]; then exec rm "$home/restored/$container"; fi
    ;;
  kill)
    # A frozen desktop cannot handle a signal, and must not run again after its checkpoint.
    if [ -f "$home/held/$container" ]; then
      left=$#
      for word; do
        [ "$word" != kill ] || break
        set -- "$@" "$word"
      done
      shift "$left"
      exec runc "$@" kill --all "$container" KILL
    fi
    ;;
esac
exec runc "$@"
