package daemon

import (
	"encoding/json"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/diagnose"
)

// A finding that has been away for less than this is the same one, as when a new daemon has yet to see it.
const findingEndsAfter = time.Minute

// announceFindings passes on what has been found, to the hook and to the users whose processes keep others waiting.
func (d *daemon) announceFindings(findings []diagnose.Finding) {
	var reminders []machine.Reminder
	for _, finding := range findings {
		reminders = append(reminders, finding.Reminders...)
	}
	d.gate.Remind(reminders)

	settings := d.settings.Hooks
	if settings.OnFinding == "" {
		return
	}
	for _, finding := range d.announced.begun(findings, d.now()) {
		d.hooks.add(hook{Event: "finding", Command: settings.OnFinding, Timeout: settings.Timeout, Finding: &finding})
	}
}

// announced has the findings for which the hook has run. They are saved, so that the next daemon does not run it again.
type announced struct {
	path   string
	seenAt map[diagnose.Subject]time.Time
}

func recallAnnounced(paths config.Paths, now time.Time) *announced {
	a := &announced{path: filepath.Join(paths.State, "announced.json"), seenAt: map[diagnose.Subject]time.Time{}}
	var subjects []diagnose.Subject
	saved, _ := os.ReadFile(a.path)
	_ = json.Unmarshal(saved, &subjects) // without them, a hook runs once more
	for _, subject := range subjects {
		a.seenAt[subject] = now
	}
	return a
}

// begun takes in the latest findings, and gives the new ones.
func (a *announced) begun(findings []diagnose.Finding, now time.Time) (begun []diagnose.Finding) {
	for _, finding := range findings {
		_, known := a.seenAt[finding.Subject()]
		if !known {
			begun = append(begun, finding)
		}
		a.seenAt[finding.Subject()] = now
	}
	before := len(a.seenAt)
	maps.DeleteFunc(a.seenAt, func(_ diagnose.Subject, at time.Time) bool { return now.Sub(at) > findingEndsAfter })
	if len(begun) > 0 || len(a.seenAt) < before {
		a.save()
	}
	return begun
}

func (a *announced) save() {
	encoded, err := json.Marshal(slices.Collect(maps.Keys(a.seenAt)))
	if err == nil {
		err = os.WriteFile(a.path, encoded, 0o600)
	}
	if err != nil {
		log.Printf("remember the findings: %v", err)
	}
}
