package cli

import (
	"bufio"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/hostname"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
)

// placingFlags declares the flags that say where a new job goes.
func placingFlags(cmd *cobra.Command) {
	declareHost(cmd, "on the machine `NAME`, through ssh; auto is where it would start soonest, of this one and remote.hosts")
	cmd.Flags().String("dir", "", "with --host, run in this `FOLDER` there (default the same path as here)")
	cmd.Flags().Bool("any-code", false, "with --host, run even if the git work tree there differs from this one")
}

func placingOf(cmd *cobra.Command) (link.Placing, error) {
	dir, _ := cmd.Flags().GetString("dir")
	anyCode, _ := cmd.Flags().GetBool("any-code")
	placing := link.Placing{Dir: job.Path(dir), AnyCode: anyCode}
	switch {
	case typedHost(cmd) == "" && (dir != "" || anyCode):
		return link.Placing{}, usageErrorf("--dir and --any-code are about another machine: name one with --host")
	case placing.HasRelativeDir():
		return link.Placing{}, usageErrorf("--dir %s: give the whole path, or begin it with '~/', in quotes, for the home there", dir)
	}
	return placing, nil
}

// place gives the machine that a submission goes to, once that is known to have what the jobs need, and their context there.
func place(cmd *cobra.Command, submission job.Submission) (*link.Host, link.Arrival, error) {
	placing, err := placingOf(cmd)
	if err != nil {
		return nil, link.Arrival{}, err
	}
	if typedHost(cmd) == "" {
		here, err := hostNamed("")
		return here, link.Arrival{Context: submission.Context}, err
	}
	needs, err := link.NeedsOf(cmd.Context(), submission, placing)
	if err != nil {
		return nil, link.Arrival{}, err
	}
	if typedHost(cmd) == hostname.Auto {
		return placeSoonest(cmd.Context(), enquiry{submission, needs})
	}
	host, err := flaggedHost(cmd)
	if err != nil {
		return nil, link.Arrival{}, err
	}
	arrival, err := host.Receive(cmd.Context(), needs)
	return host, arrival, err
}

// A receipt is what `add --json` prints.
type receipt struct {
	api.Receipt
	// Host and Refs are set for another machine. Refs are the ids as other commands take them.
	Host string   `json:"host,omitzero"`
	Refs []string `json:"refs,omitzero"`

	host *link.Host
}

// submit queues jobs where the flags say, and passes on the daemon's remarks.
func submit(cmd *cobra.Command, submission job.Submission) (receipt, error) {
	if typedHost(cmd) == hostname.Auto {
		paths, err := config.Locate()
		if err != nil {
			return receipt{}, err
		}
		done := link.AwaitChoosing(cmd.Context(), paths)
		defer done()
	}
	host, arrival, err := place(cmd, submission)
	if err != nil {
		return receipt{}, err
	}
	submission.Context = arrival.Context
	queued, err := host.Submit(cmd.Context(), submission)
	if err != nil {
		return receipt{}, err
	}
	remarkOf(host, arrival.Remarks...)
	remarkOf(host, queued.Remarks...)
	r := receipt{Receipt: queued, Host: host.Name, host: host}
	if host.Remote() {
		r.Refs = host.IDs(queued.IDs)
	}
	return r, nil
}

func (r receipt) printIDs() error {
	out := bufio.NewWriter(os.Stdout)
	for _, id := range r.IDs {
		fmt.Fprintln(out, r.host.ID(id))
	}
	return out.Flush()
}
