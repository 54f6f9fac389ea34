# What follows is the same for every job. Its names are long, so that none is also one of the job's variables.

cotenant_exec() {
	[[ $1 == */* ]] || type -P -- "$1" >/dev/null || {
		echo "$1 was not found in the job's PATH on node $SLURMD_NODENAME"
		exit 127
	}
	exec -- "$@"
}

# The command goes first, to save its work. A shell would not pass the signal on, so then all its processes get it.
cotenant_ask() {
	case $(</proc/"$cotenant_main"/comm) in
	sh | bash | dash | zsh | fish | ksh | tcsh) kill -s "$cotenant_signal" -- -"$cotenant_main" ;;
	*) kill -s "$cotenant_signal" "$cotenant_main" ;;
	esac
	cotenant_after "$cotenant_grace" KILL -"$cotenant_main"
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

cotenant_main='' cotenant_cause='' cotenant_timers=()
trap 'cotenant_stop stop' USR1
trap 'cotenant_stop limit' USR2
trap 'cotenant_stop slurm' TERM

# Of several submissions of one run, only the first to get here goes on. None does once the run has been withdrawn.
(set -C && echo "$SLURM_JOB_ID $SLURMD_NODENAME" >"$cotenant_marks/started") 2>/dev/null || exit 0

export COTENANT_PORT=$((20000 + SLURM_JOB_ID % 9000))
export MASTER_PORT=${MASTER_PORT:-$COTENANT_PORT}
export PET_MASTER_PORT=${PET_MASTER_PORT:-$MASTER_PORT}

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

# What the command left behind gets the grace too.
if kill -0 -- -"$cotenant_main"; then
	[[ $cotenant_cause ]] || kill -s TERM -- -"$cotenant_main"
	cotenant_after "$cotenant_grace" KILL -"$cotenant_main"
	while kill -0 -- -"$cotenant_main" && kill -0 -- "${cotenant_timers[-1]#-}"; do command -p sleep 0.1; done
fi
((${#cotenant_timers[@]})) && kill -s KILL -- "${cotenant_timers[@]}"

echo "$cotenant_status $cotenant_cause" >"$cotenant_marks/exited"
exit "$cotenant_status"
