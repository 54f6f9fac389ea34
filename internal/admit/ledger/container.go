package ledger

import (
	"slices"

	"cotenant/internal/base/proc"
)

// A container's entry says that its processes use a claim, though they are below none of the job's, and may be root's.
// It is an entry of its own, because its holder is not the claim's. Earlier releases pass over it.
type container struct {
	ID string `json:"id"`
	// Claim is an Owner.ID. It counts only if the entry is the same user's.
	Claim string `json:"claim"`
}

// AddContainer publishes that a container belongs to one of this user's claims.
func AddContainer(dir, claimID, containerID string) (*Entry, error) {
	return publish(dir, record{Container: &container{ID: containerID, Claim: claimID}})
}

func (c *Contents) addContainers(files map[string]parsedFile) {
	type key struct {
		uid   int
		claim string
	}
	byClaim := map[key][]string{}
	for _, file := range files {
		said := file.record.Container
		if said != nil && !file.isNotice() && proc.IsContainerID(said.ID) {
			k := key{file.uid, said.Claim}
			byClaim[k] = append(byClaim[k], said.ID)
		}
	}
	for i := range c.Claims {
		claim := &c.Claims[i]
		claim.Containers = byClaim[key{claim.UID, claim.ID}]
		slices.Sort(claim.Containers)
	}
}
