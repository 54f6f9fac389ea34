package processes

import (
	"slices"

	"cotenant/internal/admit/machine"
	"cotenant/monitor"
	"cotenant/ui/internal/hosts"
)

type node struct {
	rows     []row // one for each GPU that the process uses, or else one as an ancestor
	children []*node
}

type nodeKey struct {
	host *hosts.Host
	pid  int
}

// asTree puts each process below its ancestors. Siblings keep their order.
func asTree(rows []row) []row {
	root := &node{}
	nodes := map[nodeKey]*node{}
	child := func(parent *node, gpu hosts.GPU, pid int, name monitor.Text) *node {
		key := nodeKey{gpu.Host, pid}
		if nodes[key] == nil {
			process := &machine.Process{Process: monitor.Process{PID: pid, Name: name}}
			nodes[key] = &node{rows: []row{{gpu: gpu, Process: process, ancestor: true}}}
			parent.children = append(parent.children, nodes[key])
		}
		return nodes[key]
	}
	for _, r := range rows {
		parent := root
		for _, ancestor := range slices.Backward(r.Ancestors) {
			if ancestor.PID > 1 {
				parent = child(parent, r.gpu, ancestor.PID, monitor.Text(ancestor.Name))
			}
		}
		n := child(parent, r.gpu, r.PID, r.Name)
		n.rows = slices.DeleteFunc(n.rows, func(r row) bool { return r.ancestor })
		n.rows = append(n.rows, r)
	}
	return root.appendRows(nil, -1)
}

func (n *node) appendRows(rows []row, depth int) []row {
	for _, r := range n.rows {
		r.depth = depth
		rows = append(rows, r)
	}
	for _, child := range n.children {
		rows = child.appendRows(rows, depth+1)
	}
	return rows
}
