package daemon

import "time"

// How long a request waits.
const (
	// A reader waits for the plan after a change, so that it sees the job started, or is told why not.
	waitForPlan = 2 * time.Second
	// Without persistence mode, a driver can take seconds to give its first answer.
	waitForDriver = 20 * time.Second
	// Settings files that take longer to read are on a disk that hangs.
	waitForSettings = 3 * time.Second
	// A wait is answered this often even if it is not done, so that its client can tell a long wait from a stuck daemon.
	longestPoll = 30 * time.Second
)

// When an idle daemon lets go of the driver, and looks in again. A monitor's interval under a second shortens them in proportion.
const (
	letGoAfter = 45 * time.Second
	// The pause between two looks doubles, so a machine that was lately in use is looked at soonest.
	firstLookAfter   = 15 * time.Second
	longestLookAfter = 5 * time.Minute
)

// The first job of a kind, from which the others learn their claim.
const (
	// It is sampled faster at its start, so that even a short one teaches something.
	probeEvery = 100 * time.Millisecond
	probeFor   = 10 * time.Second
)

// Forecasts of when jobs start.
const (
	// After this a listing takes the forecast before, or none.
	waitForForecast  = time.Second
	forecastFreshFor = 2 * time.Second
	// The forecast of a long queue is kept this many times as long as it took, so an open dashboard costs 0.5% of a core.
	forecastRestFactor  = 200
	longestForecastRest = 5 * time.Minute
)

// Upkeep.
const (
	pruneEvery = 10 * time.Minute
	// This bounds what a crash of the daemon can lose of the running jobs' measurements.
	saveUsageEvery = 30 * time.Second
	// This lets in the claims that `run` has learned.
	rereadEstimatesEvery = 30 * time.Second
	retryGuardAfter      = time.Minute
	// A daemon that is leaving gives its other goroutines and its replies this long to finish.
	backgroundGrace = 5 * time.Second
	replyGrace      = time.Second
)

// A job whose folder hangs.
const (
	// Its launch holds its room for this long, and is then withdrawn.
	waitForFolder = 10 * time.Second
	// A launch that is asked to stop is withdrawn after this long. One that is quicker goes to its runner, which stops it.
	waitForFolderWhenStopped = time.Second
)

// A failure within this time says that the job never got going.
const quickFailure = 30 * time.Second
