package doctor

import (
	"context"

	"cotenant/internal/runner/memcap"
	"cotenant/internal/runner/memcap/library"
)

// Cap checks that jobs can be capped: a process loads the library, and there is shared memory for a counter.
func Cap(ctx context.Context) Check {
	const name = "cap"
	path, err := library.Path(ctx)
	if err != nil {
		return fromMessage(name, Warning, err.Error())
	}
	counter, err := memcap.Create(memcap.Options{})
	if err != nil {
		return Check{name, Warning, err.Error(), "compare `ipcs -mu` with the limits in `ipcs -ml`"}
	}
	counter.Close()
	return fine(name, "%s loads", path)
}
