#!/bin/sh
# A job in a snapshot finds this as its cp. Of `cp -r out saved`, the system's would copy only the link named out,
# and the job would go on to overwrite what it took for backed up. So this hands it the real thing.
bin=${0%/*}
PATH=$PATH:
PATH=${PATH#*"$bin:"}
PATH=${PATH%:}
case " $* " in
*" --parents "*) exec cp "$@" ;;
esac
for word; do
	shift
	if [ -L "$word" ]; then
		target=$(readlink -- "$word")
		case $target in
		"${bin%/*}"/real/*) [ "${target##*/}" = "${word##*/}" ] && word=$target ;;
		esac
	fi
	set -- "$@" "$word"
done
exec cp "$@"
