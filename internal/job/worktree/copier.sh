#!/bin/sh
# A job in a snapshot finds this as its cp and its rsync. Of `cp -r out saved`, the system's would copy only the link named out,
# and the job would go on to overwrite what it took for backed up. So this hands it the real thing.
program=${0##*/}
bin=${0%/*}
links=${bin%/*}/real
PATH=$PATH:
PATH=${PATH#*"$bin:"}
PATH=${PATH%:}

# holds_links is true of one of the snapshot's links, and of one of its own folders.
holds_links() {
	if [ -L "$1" ]; then
		case $(readlink -- "$1") in "$links"/*) return 0 ;; esac
	elif [ -d "$1" ]; then
		case $(realpath -- "$1")/ in "$(realpath -- "${bin%/*}")"/tree/*) return 0 ;; esac
	fi
	return 1
}

keeps_paths=
has_filters=
for word; do
	case $program:$word in
	cp:--parents | rsync:--relative) keeps_paths=1 ;;
	rsync:--exclude* | rsync:--include* | rsync:--filter* | rsync:--cvs-exclude | rsync:--m??-size* | rsync:--files-from*) has_filters=1 ;;
	rsync:--*) ;;
	rsync:-f*) has_filters=1 ;;
	rsync:-*)
		case $word in *R*) keeps_paths=1 ;; esac
		case $word in *[CF]*) has_filters=1 ;; esac
		;;
	esac
done

previous=
destination=
last=
for word; do
	shift
	case $program:$previous in
	# After these, the word is the option's value.
	rsync:--exclude | rsync:--include | rsync:--*-from | rsync:--filter | rsync:-f | rsync:--m??-size) ;;
	rsync:--rsh | rsync:-e | rsync:--log-file | rsync:--bwlimit | rsync:--timeout | rsync:--chmod | rsync:--*-dest | rsync:--backup-dir) ;;
	*)
		if [ -z "$keeps_paths" ] && [ -L "$word" ] && holds_links "$word"; then
			target=$(readlink -- "$word")
			[ "${target##*/}" = "${word##*/}" ] && word=$target
		fi
		case $program:$previous in cp:-t | cp:-[!-]*t | cp:--target-directory) destination=$word ;; esac
		case $word in -*) ;; *) last=$word ;; esac
		;;
	esac
	previous=$word
	set -- "$@" "$word"
done
destination=${destination:-$last}

may_copy_links=
for word; do
	case $word in -* | "$destination") continue ;; esac
	# shellcheck disable=SC3013 # dash and BusyBox have -ef too
	[ "$word" -ef "$destination/${word##*/}" ] && continue
	holds_links "$word" && may_copy_links=1
done
[ -n "$may_copy_links" ] || exec "$program" "$@"

# cp_links and rsync_links print the target of each link that a call would copy.
cp_links() {
	for word; do
		case $word in -* | "$destination") continue ;; esac
		find "$word" -type l -printf '%l\n' 2>/dev/null
	done
}

# The trial goes to a folder that does not exist, so that no link is passed over as up to date.
rsync_links() {
	previous=
	for word; do
		shift
		case $previous:$word in
		--log-file:* | *:--log-file | *:--log-file=*) ;;
		"$previous:$destination") set -- "$@" "$bin/absent/" ;;
		*) set -- "$@" "$word" ;;
		esac
		previous=$word
	done
	rsync --dry-run --links --log-file=/dev/stdout --log-file-format='link%L' "$@" </dev/null 2>/dev/null | sed -n 's/^[^[]*\[[0-9]*\] link -> //p'
}

# own_links turns those targets into the targets of the user's own links, among them and behind them.
own_links() {
	while IFS= read -r target; do
		case $target in
		"$links"/*) find "$target" -type l -printf '%l\n' 2>/dev/null ;;
		*) printf '%s\n' "$target" ;;
		esac
	done
}

case $program in
cp) follow=-L followed=. targets=$(cp_links "$@") ;;
*) follow=--copy-unsafe-links followed='^/|\.\.' targets=$(rsync_links "$@") ;;
esac
case $targets in *"$links"/*) ;; *) exec "$program" "$@" ;; esac

# If it would follow none of the user's own links, the program can follow the snapshot's, and do just what it would in the work tree.
if ! printf '%s\n' "$targets" | own_links | grep -qE "$followed"; then
	for word; do
		shift
		if [ "$word" = -- ] && [ -n "$follow" ]; then
			set -- "$@" "$follow"
			follow=
		fi
		set -- "$@" "$word"
	done
	exec "$program" "$@" ${follow:+"$follow"}
fi

# No link can be replaced on another host, nor where filters decide what a copy holds.
case $program:${destination%%/*} in rsync:*:*) is_remote=1 ;; *) is_remote= ;; esac
if [ -n "$has_filters$is_remote" ]; then
	: >"$bin/refused"
	echo "cotenant: error: in a snapshot, this rsync would copy only links to what is untracked: add --copy-unsafe-links" >&2
	exit 1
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
