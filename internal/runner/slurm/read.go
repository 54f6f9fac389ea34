package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cotenant/config"
)

const mostGPUsPerNode = 256

const nodeFormat = "NodeList:|,Partition:|,Available:|,StateCompact:|,CPUsState:|,Memory:|,AllocMem:|,Gres:|,GresUsed:|"

// The fields of nodeFormat.
const (
	fieldName = iota
	fieldPartition
	fieldAvailability
	fieldState
	fieldCPUs // allocated/idle/other/total
	fieldRAM
	fieldUsedRAM
	fieldResources
	fieldUsedResources
	nodeFields
)

// read asks how full the cluster is.
func (c client) read(ctx context.Context) (load, error) {
	args := []string{"--noheader", "--Node", "--Format=" + nodeFormat}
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
	partitions := strings.Join(l.partitions, ",")
	pending, err := c.output(ctx, "squeue", "--noheader", "--states=PENDING", "--partition="+partitions, "--format=%A")
	l.pending = strings.Count(pending, "\n")
	return l, err
}

// parseNodes reads sinfo's lines, of which a node has one for each partition.
func parseNodes(out string, defaultOnly bool) (l load) {
	seen := map[string]bool{}
	for line := range strings.Lines(out) {
		fields := strings.Split(line, "|")
		if len(fields) < nodeFields {
			continue
		}
		partition, isDefault := strings.CutSuffix(fields[fieldPartition], "*")
		if defaultOnly && !isDefault {
			continue
		}
		if !slices.Contains(l.partitions, partition) {
			l.partitions = append(l.partitions, partition)
		}
		n, valid := parseNode(fields)
		if valid && !seen[n.name] {
			seen[n.name] = true
			l.nodes = append(l.nodes, n)
		}
	}
	return l
}

func parseNode(fields []string) (n node, valid bool) {
	cpus := strings.Split(fields[fieldCPUs], "/")
	if len(cpus) != 4 {
		return node{}, false
	}
	n = node{
		name:     fields[fieldName],
		trouble:  trouble(fields[fieldAvailability], fields[fieldState]),
		cpus:     number(cpus[3]),
		usedCPUs: number(cpus[0]),
		ram:      config.Bytes(number(fields[fieldRAM])) * config.MiB,
		usedRAM:  config.Bytes(number(fields[fieldUsedRAM])) * config.MiB,
	}
	n.readGPUs(fields[fieldResources])
	n.readUse(fields[fieldUsedResources])
	return n, true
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
		end := strings.IndexAny(list+",", ",(")
		head := list[:end]
		rest := list[end:]
		// Some releases name the model of a resource that has none.
		if strings.HasPrefix(rest, "(null):") {
			list = head + strings.TrimPrefix(rest, "(null):")
			continue
		}
		r := parseResource(head)
		if strings.HasPrefix(rest, "(") {
			r.detail, rest, _ = strings.Cut(rest[1:], ")")
		}
		resources = append(resources, r)
		list = strings.TrimPrefix(rest, ",")
	}
	return resources
}

// parseResource reads name:count or name:model:count.
func parseResource(item string) resource {
	parts := strings.Split(strings.TrimSpace(item), ":")
	count, inK := strings.CutSuffix(parts[len(parts)-1], "K")
	r := resource{name: parts[0], count: number(count)}
	if inK {
		r.count *= 1024
	}
	if len(parts) > 2 {
		r.model = parts[1]
	}
	return r
}

// indices reads a list such as 0-2,5.
func indices(list string, below int) (found []int) {
	for span := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		if !isNumber(first) {
			continue
		}
		for i := number(first); i <= number(last) && i < below; i++ {
			found = append(found, i)
		}
	}
	return found
}

func (r resource) gpus(below int) []int {
	return indices(strings.TrimPrefix(r.detail, "IDX:"), below)
}

func (n *node) readGPUs(configured string) {
	shards := 0
	for _, r := range parseResources(configured) {
		switch r.name {
		case "gpu":
			for range min(r.count, mostGPUsPerNode-len(n.gpus)) {
				n.gpus = append(n.gpus, gpu{model: r.model})
			}
		case "shard":
			shards += r.count
		}
	}
	n.shards = shards / max(1, len(n.gpus))
}

func (n *node) readUse(used string) {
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
				taken, _, _ := strings.Cut(use, "/")
				if i < len(n.gpus) {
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
		n := &l.nodes[i]
		if len(n.sharedOn) > 0 {
			shared[n.name] = n
		}
	}
	jobIsLive := false
	for line := range strings.Lines(jobs) {
		line = strings.TrimSpace(line)
		first, _, _ := strings.Cut(line, " ")
		key, value, _ := strings.Cut(first, "=")
		switch {
		case key == "JobState":
			jobIsLive = !record{state: value}.ended()
		case key == "Nodes" && jobIsLive && shared[value] != nil:
			_, allocated, _ := strings.Cut(line, " GRES=")
			shared[value].addShards(allocated)
		}
	}
	// A cluster may hide other users' jobs, and unknown is never zero.
	for _, n := range shared {
		for _, i := range n.sharedOn {
			if n.gpus[i].shards == 0 {
				n.gpus[i].whole = true
			}
		}
	}
}

// addShards counts what one job has on the node.
func (n *node) addShards(allocated string) {
	for _, r := range parseResources(allocated) {
		on := r.gpus(len(n.gpus))
		if r.name == "shard" && len(on) > 0 {
			n.gpus[on[0]].shards += r.count
		}
	}
}
