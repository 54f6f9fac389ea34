package runner

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// limitFlags are ulimit's for the limits that jobs run into.
var limitFlags = map[int]string{
	unix.RLIMIT_CORE: "-c", unix.RLIMIT_DATA: "-d", unix.RLIMIT_FSIZE: "-f", unix.RLIMIT_MEMLOCK: "-l", unix.RLIMIT_NOFILE: "-n",
	unix.RLIMIT_STACK: "-s", unix.RLIMIT_CPU: "-t", unix.RLIMIT_NPROC: "-u", unix.RLIMIT_AS: "-v",
}

// Remarks say which of a submitter's conditions this process cannot give to its jobs.
func Remarks(submission job.Submission) []string {
	wanted := submission.Context.Conditions
	if wanted == nil || submission.Specs[0].Cluster != "" {
		return nil
	}
	kept := withheld(*wanted, proc.OwnConditions(), proc.Capable(unix.CAP_SYS_NICE), proc.Capable(unix.CAP_SYS_RESOURCE))
	if len(kept) == 0 {
		return nil
	}
	const remark = "jobs get the daemon's %s, not this shell's: to change that, run `cotenant daemon stop` and `cotenant daemon start` here; running jobs go on"
	return []string{fmt.Sprintf(remark, text.List(kept))}
}

func withheld(wanted, own proc.Conditions, mayRenice, mayRaiseLimits bool) (kept []string) {
	if !slices.Equal(wanted.Groups, own.Groups) {
		kept = append(kept, "groups")
	}
	leastNice := 20 - int(min(own.Limits[unix.RLIMIT_NICE].Hard, 40))
	if wanted.Nice < min(own.Nice, leastNice) && !mayRenice {
		kept = append(kept, fmt.Sprintf("niceness of %d", own.Nice))
	}
	for resource, limit := range wanted.Limits {
		flag, matters := limitFlags[resource]
		if matters && limit.Soft > own.Limits[resource].Hard && !mayRaiseLimits {
			kept = append(kept, "lower `ulimit "+flag+"`")
		}
	}
	return kept
}
