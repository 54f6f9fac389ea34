package workers

import (
	"errors"
	"fmt"
	"os"
)

// ErrOutOfStep is in the error of a run that cannot be resumed.
var ErrOutOfStep = errors.New("may be against the wrong tasks")

// outOfStepPath names the file that marks a results file which may pair results with the wrong tasks.
// It is a file of its own, so that each line of the results stays a result.
func outOfStepPath(results *os.File) string { return results.Name() + ".out-of-step" }

// markOutOfStep keeps a later --resume from building on the results. It returns the cause.
func (r *resultsFile) markOutOfStep(cause error) error {
	err := os.WriteFile(outOfStepPath(r.file), []byte(cause.Error()+"\n"), 0o666)
	if err != nil {
		return fmt.Errorf("%w; do not use --resume, for which no warning could be left (%w)", cause, err)
	}
	return cause
}

// checkInStep refuses marked results, and removes a mark that has outlived its results.
func checkInStep(results *os.File) error {
	mark := outOfStepPath(results)
	if _, err := os.Lstat(mark); err != nil {
		return nil //nolint:nilerr // there is none
	}
	status, err := results.Stat()
	if err != nil {
		return err
	}
	if status.Size() == 0 {
		return os.Remove(mark)
	}
	return fmt.Errorf("the run that wrote %s went out of step, so its results may be against the wrong tasks: "+
		"remove it to start afresh or, once you have removed its wrong lines, remove %s", results.Name(), mark)
}
