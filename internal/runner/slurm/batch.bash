# What follows is the same for every job. Its names are long, so that none is also one of the job's variables.

cotenant_load_environment() {
	. "$cotenant_marks/environment" || exit 126
	export COTENANT_PORT=$((20000 + SLURM_JOB_ID % 9000))
	export MASTER_PORT=${MASTER_PORT:-$COTENANT_PORT}
	export PET_MASTER_PORT=${PET_MASTER_PORT:-$MASTER_PORT}
}

cotenant_exec() {
	[[ $1 == */* ]] || type -P -- "$1" >/dev/null || {
		echo "$1 was not found in the job's PATH on node $SLURMD_NODENAME"
		exit 127
	}
	exec -- "$@"
}

# The functions from here to cotenant_end_the_rest are runner.Stopper for a node, which need not have cotenant.

cotenant_is_wrapper() {
	local program
	IFS= read -r -d '' program </proc/"$1"/cmdline
	program=${program##*/}
	[[ " $cotenant_wrappers " == *" ${program#-} "* ]]
}

cotenant_is_relay() {
	[[ " $cotenant_relays " == *" $(</proc/"$1"/comm) "* ]] && command -p grep -qxz run /proc/"$1"/cmdline
}

cotenant_is_filter() {
	[[ " $cotenant_filters " == *" $(</proc/"$1"/comm) "* && -p /proc/$1/fd/0 ]]
}

# Prints the living processes whose parent and group match two patterns.
cotenant_find() {
	local files
	files=$(command -p grep -lsE "\) [^ZX] $1 $2 [^)]*\$" /proc/[0-9]*/stat)
	echo "${files//[^0-9]/ }"
}

# Adds a process to the wave and, if it is a wrapper, what it runs.
cotenant_gather() {
	local child children
	children=$(cotenant_find "$1" '[0-9]+')
	if [[ ! $children ]] || ! cotenant_is_relay "$1"; then
		cotenant_wave+=("$1")
		cotenant_is_wrapper "$1" || return
	fi
	for child in $children; do
		cotenant_is_filter "$child" || cotenant_gather "$child"
	done
}

cotenant_send_wave() {
	# A stopped process would never see the signal. Worse, if it outlived the main one, the kernel would hang up on its group.
	kill -s CONT -- -"$cotenant_main" "${cotenant_wave[@]}"
	kill -s "$1" -- "${cotenant_wave[@]}"
}

cotenant_ask() {
	cotenant_gather "$cotenant_main"
	cotenant_send_wave "$cotenant_signal"
	cotenant_after "$cotenant_grace" KILL -"$cotenant_main"
}

# What the command left in its group is asked once the last wave has gone, and gets the grace too.
cotenant_end_the_rest() {
	local left process
	cotenant_after "$cotenant_grace" KILL -"$cotenant_main"
	while kill -0 -- "${cotenant_timers[-1]#-}"; do
		left=$(cotenant_find '[0-9]+' "$cotenant_main")
		[[ $left ]] || return
		for process in "${cotenant_wave[@]}"; do
			[[ " $left " == *" $process "* ]] && left=''
		done
		if [[ $left && $cotenant_cause != slurm ]]; then
			cotenant_wave=()
			for process in $left; do
				cotenant_is_filter "$process" || cotenant_is_relay "$process" || cotenant_wave+=("$process")
			done
			cotenant_send_wave "$1"
		fi
		command -p sleep 0.1
	done
}

# This is runner.Leftovers for a node, by the CPU alone. It returns once the command's group has gone, or has been idle for 30 s.
cotenant_await_work() {
	local process stat fields ticks before=0 idle=0 found said=''
	while [[ ! $cotenant_cause ]] && ((idle++ < 30)); do
		ticks=0 found=''
		for process in $(cotenant_find '[0-9]+' "$cotenant_main"); do
			[[ " $cotenant_helpers " == *" $(</proc/"$process"/comm) "* ]] && continue
			cotenant_is_filter "$process" && continue
			stat=$(</proc/"$process"/stat)
			read -r -a fields <<<"${stat##*) }"
			((ticks += fields[11] + fields[12]))
			[[ ${fields[0]} == D ]] && idle=0
			found=1
		done
		[[ $found ]] || return
		if ((before > 0 && ticks - before >= 5)); then
			idle=0
			[[ $said ]] || echo '[cotenant: waiting for the work that it left running, whose exit status cannot be known on a cluster]'
			said=1
		fi
		before=$ticks
		command -p sleep 1
	done
}

cotenant_stop() {
	cotenant_woken=1
	[[ $cotenant_cause ]] && return
	cotenant_cause=$1
	# Slurm signals every process itself.
	[[ $cotenant_main && $1 != slurm ]] && cotenant_ask
}

cotenant_after() {
	set -m
	(command -p sleep "$1" && kill -s "$2" -- "$3") &>/dev/null &
	set +m
	cotenant_timers+=(-$!)
}

cotenant_main='' cotenant_cause='' cotenant_timers=() cotenant_wave=()
trap 'cotenant_stop stop' USR1
trap 'cotenant_stop limit' USR2
trap 'cotenant_stop slurm' TERM

# Of several submissions of one attempt, only the first to get here goes on. None does once it has been withdrawn.
(set -C && echo "$SLURM_JOB_ID $SLURMD_NODENAME" >"$cotenant_marks/started") 2>/dev/null || exit 0

# Job control gives the command a process group, and leaves it able to take SIGINT.
set -m
cotenant_run </dev/null &
cotenant_main=$!
set +m
exec 2>/dev/null
[[ $cotenant_cause ]] && cotenant_ask
[[ $cotenant_limit ]] && cotenant_after "$cotenant_limit" USR2 $$

cotenant_woken=1
while [[ $cotenant_woken ]]; do
	cotenant_woken=''
	wait "$cotenant_main"
	cotenant_status=$?
done

((cotenant_status == 0)) && kill -0 -- -"$cotenant_main" && cotenant_await_work

# The command has its result by now, which a later request to stop does not change.
trap : USR1 USR2
[[ $cotenant_cause ]] || cotenant_signal=TERM
kill -0 -- -"$cotenant_main" && cotenant_end_the_rest "$cotenant_signal"
((${#cotenant_timers[@]})) && kill -s KILL -- "${cotenant_timers[@]}"

echo "$cotenant_status $cotenant_cause" >"$cotenant_marks/exited"
exit "$cotenant_status"
