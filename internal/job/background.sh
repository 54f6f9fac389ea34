# shellcheck shell=sh
# These functions come before a line that uses &, so that its shell's status has the failures of what it started.
# They are joined into one line, which keeps the line numbers of the shell's messages: end each command with a semicolon.

# Each list is of PIDs, with a space on both sides of each. The owed are those whose status nothing has taken yet.
cotenant_begin() { cotenant_started=' '; cotenant_owed=' '; cotenant_failed=0; cotenant_whoami; cotenant_shell=$cotenant_self; };
cotenant_whoami() { IFS=' ' read -r cotenant_self cotenant_rest </proc/self/stat || cotenant_self=; };
cotenant_helper() { cotenant_started="$cotenant_started$! "; };
cotenant_work() { cotenant_helper; cotenant_owed="$cotenant_owed$! "; };
cotenant_owes() { [ "${cotenant_owed#*" $1 "}" != "$cotenant_owed" ]; };
cotenant_forget() { ! cotenant_owes "$1" || cotenant_owed="${cotenant_owed%%" $1 "*} ${cotenant_owed#*" $1 "}"; };

# Another user's process, as sudo's is, takes no signal.
cotenant_lives() { command kill -0 "$1" 2>/dev/null || [ -e "/proc/$1" ]; };

# This does without splitting words, since the line may have changed IFS.
cotenant_each() {
	cotenant_rest=${cotenant_owed# };
	while [ -n "$cotenant_rest" ]; do
		"$1" "${cotenant_rest%% *}" || return;
		cotenant_rest=${cotenant_rest#* };
	done;
};

# It fails only when a trapped signal cuts the wait short.
cotenant_await() {
	cotenant_status=0;
	command wait "$1" || cotenant_status=$?;
	if [ "$cotenant_status" -gt 128 ] && cotenant_lives "$1"; then return "$cotenant_status"; fi;
	cotenant_forget "$1";
	[ "$cotenant_failed" != 0 ] || cotenant_failed=$cotenant_status;
};
cotenant_collect() { cotenant_lives "$1" || cotenant_await "$1"; };

# What the line kills is a helper, unless it had ended by then.
cotenant_dismiss() { ! cotenant_lives "$1" || cotenant_forget "$1"; };

# The shell gives only the last PID's status, so only that one is the line's to deal with.
# A subshell has a copy of the lists, but cannot wait for what is on them.
wait() {
	cotenant_whoami;
	[ "$cotenant_self" = "$cotenant_shell" ] || cotenant_begin;
	[ $# != 0 ] || cotenant_each cotenant_await || return;
	while [ $# -gt 1 ] && cotenant_owes "$1"; do
		cotenant_await "$1" || return;
		shift;
	done;
	for cotenant_word do cotenant_forget "$cotenant_word"; done;
	command wait "$@";
};

# A target such as %1, or a child's PID, could stand for any of them.
kill() {
	case " $* " in *" -0 "* | " -s 0 "* | " -l "* | *USR[12]* | *STOP* | *CONT*) command kill "$@"; return;; esac;
	cotenant_named=;
	for cotenant_word do
		case $cotenant_started in *" $cotenant_word "*) cotenant_named=1; cotenant_dismiss "$cotenant_word";; esac;
	done;
	[ -n "$cotenant_named" ] || cotenant_each cotenant_dismiss;
	command kill "$@";
};

# What still runs is left to the supervisor, which tells work from idle helpers.
cotenant_exit() {
	set +x -- "${1-$?}";
	[ "$1" = 0 ] || exit "$1";
	cotenant_each cotenant_collect;
	[ "$cotenant_failed" = 0 ] ||
		echo "[cotenant: a command that was started with & ended with status $cotenant_failed; if it may fail, write { COMMAND || true; } &]" >&2;
	exit "$cotenant_failed";
};

cotenant_begin;
