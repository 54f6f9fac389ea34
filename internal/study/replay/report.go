package replay

import (
	"time"

	"cotenant/config"
	"cotenant/internal/insight/report"
	"cotenant/internal/job/api"
)

// Report gathers the report of a listing, with what a replay says that sharing would have saved.
func Report(paths config.Paths, listing api.Listing, since, until time.Time) report.Report {
	r := report.Gather(paths, listing, since, until)
	settings, err := config.Load(paths)
	if err == nil { // a bad file is among the report's remarks
		r.SetSoonerWithAuto(SoonerWithAuto(listing, r.GPUSizes(), settings))
	}
	return r
}
