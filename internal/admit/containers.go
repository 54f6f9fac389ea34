package admit

import (
	"os"
	"slices"

	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

// engineGroups are those whose members can have root's engine start a container. They could also stop or hide any.
var engineGroups = []string{"docker", "sudo", "wheel", "admin"}

// matchContainer gives the claim that a process's container belongs to, or nil.
// Nothing in /proc tells who started a container, so another user is believed only if they could have, and nobody else says
// the same. A process that is not matched counts as an outsider, on top of every claim.
func (b *claimBook) matchContainer(process monitor.Process) (match *knownClaim) {
	if process.ContainerID == "" {
		return nil
	}
	disputed := false
	for _, claim := range b.claims {
		if !slices.Contains(claim.Containers, string(process.ContainerID)) || !couldHaveStarted(claim.UID, process) {
			continue
		}
		if claim.UID == os.Geteuid() {
			return claim
		}
		disputed = disputed || (match != nil && match.UID != claim.UID)
		match = claim
	}
	if disputed {
		return nil
	}
	return match
}

func couldHaveStarted(uid int, process monitor.Process) bool {
	if process.ContainerOwner != 0 {
		return uid == process.ContainerOwner
	}
	return uid == 0 || uid == os.Geteuid() || proc.InGroup(uid, waitForName, engineGroups...)
}

// processesUnder lists those below a claim's PID, and those of its containers.
func processesUnder(claim *ledger.Claim, table proc.Table) []proc.Process {
	all := table.Descendants(claim.PID)
	// Podman's are among both.
	for _, contained := range table.InContainers(claim.Containers) {
		if !slices.Contains(all, contained) {
			all = append(all, contained)
		}
	}
	return all
}

// outsiderName is clean text, such as "train.py in container bert".
func outsiderName(process monitor.Process) string {
	if process.ContainerID == "" {
		return text.Clean(process.Name)
	}
	return text.Clean(string(process.Name) + " in container " + process.Container())
}
