#!/bin/sh
# A job in a snapshot finds this as its cp and its rsync. Of `cp -r out saved`, the system's would copy only the link named out,
# and the job would go on to overwrite what it took for backed up. So this hands it the real thing.
program=${0##*/}
bin=${0%/*}
links=${bin%/*}/real
PATH=$PATH:
PATH=${PATH#*"$bin:"}
PATH=${PATH%:}

keeps_paths=
cannot_mend=
for word; do
	case $program:$word in
	cp:--parents | rsync:--relative) keeps_paths=1 ;;
	rsync:--exclude* | rsync:--include* | rsync:--filter* | rsync:-f*) cannot_mend=1 ;;
	rsync:--*) ;;
	rsync:-*R*) keeps_paths=1 ;;
	esac
done

# holds_links is true of one of the snapshot's links, and of one of its own folders.
holds_links() {
	if [ -L "$1" ]; then
		case $(readlink -- "$1") in "$links"/*) return 0 ;; esac
	elif [ -d "$1" ]; then
		case $(realpath -- "$1")/ in "$(realpath -- "${bin%/*}")"/tree/*) return 0 ;; esac
	fi
	return 1
}

previous=
destination=
may_copy_links=
for word; do
	shift
	case $program:$previous in
	rsync:--exclude | rsync:--include | rsync:--filter | rsync:-f | rsync:--rsh | rsync:-e) ;; # the word is a pattern or a command
	*)
		if [ -z "$keeps_paths" ] && [ -L "$word" ] && holds_links "$word"; then
			target=$(readlink -- "$word")
			[ "${target##*/}" = "${word##*/}" ] && word=$target
		fi
		case $word in
		-*) ;;
		*)
			holds_links "$destination" && may_copy_links=1
			destination=$word
			;;
		esac
		;;
	esac
	previous=$word
	set -- "$@" "$word"
done

[ -n "$may_copy_links" ] || exec "$program" "$@"

# No link can be replaced on another host, nor where filters decide what a copy holds. So such a call may copy none.
case $program:${destination%%/*} in rsync:*:*) cannot_mend=1 ;; esac
if [ -n "$cannot_mend" ]; then
	if rsync --dry-run --log-file=/dev/stdout --log-file-format=%L "$@" </dev/null 2>/dev/null | grep -qF " -> $links/"; then
		: >"$bin/refused"
		echo "cotenant: error: in a snapshot, this rsync would copy only links to what is untracked: add --copy-unsafe-links" >&2
		exit 1
	fi
	exec rsync "$@"
fi
"$program" "$@" || exit

# The links within a folder, as in `cp -r . backup`, have been copied as links. Each is replaced before the job goes on.
for source; do
	case $source in -* | "$destination") continue ;; esac
	holds_links "$source" || continue
	find "$source" -type l -exec sh -ec '
		links=$1 source=${2%/} destination=$3
		shift 3
		for link; do
			target=$(readlink -- "$link")
			case $target in "$links"/*) ;; *) continue ;; esac
			within=${link#"$source"}
			for copy in "$destination$within" "$destination/${source##*/}$within" "$destination/$link"; do
				[ "$(readlink -- "$copy")" = "$target" ] || continue
				[ "$(dirname -- "$copy")" -ef "$(dirname -- "$link")" ] && continue
				rm -- "$copy"
				cp -a -- "$target" "$copy"
			done
		done' "$program" "$links" "$source" "$destination" {} + || exit
done
