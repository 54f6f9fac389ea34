package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cotenant/config"
)

const mostGPUsPerNode = 256

// read asks how full the cluster is.
func (c client) read(ctx context.Context) (load, error) {
	args := []string{"--noheader", "--Node", "--Format=NodeList:|,Partition:|,Available:|,StateCompact:|,CPUsState:|,Memory:|,AllocMem:|,Gres:|,GresUsed:|"}
	if c.Partition != "" {
		args = append(args, "--partition="+c.Partition)
	}
	out, err := c.output(ctx, "sinfo", args...)
	if err != nil {
		return load{}, err
	}
	l := parseNodes(out, c.Partition == "")
	l.gpuMemory = c.GPUMemory
	switch {
	case len(l.nodes) == 0 && c.Partition == "":
		return load{}, fmt.Errorf("it has no nodes in a default partition: set its partition")
	case len(l.nodes) == 0:
		return load{}, fmt.Errorf("it has no nodes in partition %q: see `sinfo`, and correct its partition", c.Partition)
	}
	if slices.ContainsFunc(l.nodes, func(n node) bool { return len(n.sharedOn) > 0 }) {
		jobs, err := c.output(ctx, "scontrol", "--details", "--all", "show", "job")
		if err != nil {
			return load{}, err
		}
		l.countShards(jobs)
	}
	pending, err := c.output(ctx, "squeue", "--noheader", "--states=PENDING", "--partition="+strings.Join(l.partitions, ","), "--format=%A")
	l.pending = strings.Count(pending, "\n")
	return l, err
}

// parseNodes reads sinfo's lines, of which a node has one for each partition.
func parseNodes(out string, defaultOnly bool) (l load) {
	seen := map[string]bool{}
	for line := range strings.Lines(out) {
		fields := strings.Split(line, "|")
		if len(fields) < 9 {
			continue
		}
		partition, isDefault := strings.CutSuffix(fields[1], "*")
		if defaultOnly && !isDefault {
			continue
		}
		if !slices.Contains(l.partitions, partition) {
			l.partitions = append(l.partitions, partition)
		}
		if cpus := strings.Split(fields[4], "/"); len(cpus) == 4 && !seen[fields[0]] {
			seen[fields[0]] = true
			n := node{
				name: fields[0], trouble: trouble(fields[2], fields[3]), cpus: number(cpus[3]), usedCPUs: number(cpus[0]),
				ram: config.Bytes(number(fields[5])) * config.MiB, usedRAM: config.Bytes(number(fields[6])) * config.MiB,
			}
			n.readGPUs(fields[7], fields[8])
			l.nodes = append(l.nodes, n)
		}
	}
	return l
}

// trouble completes "the node …" for one that takes no jobs. Its state may carry a mark, as in idle~ for powered down.
func trouble(availability, state string) string {
	switch {
	case availability != "up":
		return "is in a partition that is " + availability
	case strings.HasSuffix(state, "*"):
		return "does not respond"
	case !slices.Contains([]string{"idle", "mix", "alloc", "comp", "plnd"}, strings.TrimRight(state, "~#!%+-")):
		return "is in state " + state
	}
	return ""
}

// A resource is one item of a list such as gpu:a100:2(IDX:0-1),shard:16.
type resource struct {
	name, model string
	count       int
	detail      string // in the parentheses
}

func parseResources(list string) (resources []resource) {
	for list != "" {
		var r resource
		end := strings.IndexAny(list+",", ",(")
		head := list[:end]
		rest := list[end:]
		// Some releases name the model of a resource that has none.
		if after, unnamed := strings.CutPrefix(rest, "(null):"); unnamed {
			list = head + after
			continue
		}
		if inner, opens := strings.CutPrefix(rest, "("); opens {
			r.detail, rest, _ = strings.Cut(inner, ")")
		}
		parts := strings.Split(strings.TrimSpace(head), ":")
		r.name = parts[0]
		r.count = number(parts[len(parts)-1])
		if thousands, inK := strings.CutSuffix(parts[len(parts)-1], "K"); inK {
			r.count = 1024 * number(thousands)
		}
		if len(parts) > 2 {
			r.model = parts[1]
		}
		resources = append(resources, r)
		list = strings.TrimPrefix(rest, ",")
	}
	return resources
}

// indices reads a list such as 0-2,5.
func indices(list string, below int) (found []int) {
	for span := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		for i := number(first); isNumber(first) && i <= number(last) && i < below; i++ {
			found = append(found, i)
		}
	}
	return found
}

func (r resource) gpus(below int) []int {
	list, _ := strings.CutPrefix(r.detail, "IDX:")
	return indices(list, below)
}

func (n *node) readGPUs(configured, used string) {
	shards := 0
	for _, r := range parseResources(configured) {
		switch r.name {
		case "gpu":
			n.gpus = append(n.gpus, slices.Repeat([]gpu{{model: r.model}}, min(r.count, mostGPUsPerNode-len(n.gpus)))...)
		case "shard":
			shards += r.count
		}
	}
	n.shards = shards / max(1, len(n.gpus))
	for _, r := range parseResources(used) {
		switch {
		case r.name == "gpu" && r.detail == "":
			for _, i := range n.idleGPUs(r.count) {
				n.gpus[i].whole = true
			}
		case r.name == "gpu":
			for _, i := range r.gpus(len(n.gpus)) {
				n.gpus[i].whole = true
			}
		case r.name == "shard" && strings.HasPrefix(r.detail, "IDX:"):
			n.sharedOn = append(n.sharedOn, r.gpus(len(n.gpus))...)
		case r.name == "shard":
			// Later releases give each GPU's use, as in 3/8,0/8.
			for i, use := range strings.Split(r.detail, ",") {
				if taken, _, _ := strings.Cut(use, "/"); i < len(n.gpus) {
					n.gpus[i].shards += number(taken)
				}
			}
		}
	}
}

// countShards adds up the jobs' shards, where a node says only which GPUs have some in use.
func (l *load) countShards(jobs string) {
	shared := map[string]*node{}
	for i := range l.nodes {
		if n := &l.nodes[i]; len(n.sharedOn) > 0 {
			shared[n.name] = n
		}
	}
	holds := false
	for line := range strings.Lines(jobs) {
		line = strings.TrimSpace(line)
		first, _, _ := strings.Cut(line, " ")
		if state, isState := strings.CutPrefix(first, "JobState="); isState {
			holds = !record{state: state}.ended()
		}
		name, isAllocation := strings.CutPrefix(first, "Nodes=")
		_, list, _ := strings.Cut(line, " GRES=")
		if n := shared[name]; n != nil && isAllocation && holds {
			for _, r := range parseResources(list) {
				if on := r.gpus(len(n.gpus)); r.name == "shard" && len(on) > 0 {
					n.gpus[on[0]].shards += r.count
				}
			}
		}
	}
	// A cluster may hide other users' jobs, and unknown is never zero.
	for _, n := range shared {
		for _, i := range n.sharedOn {
			n.gpus[i].whole = n.gpus[i].whole || n.gpus[i].shards == 0
		}
	}
}
