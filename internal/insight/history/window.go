package history

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"cotenant/config"
	"cotenant/internal/insight/diagnose"
)

// pastFile keeps the name that the first release gave it.
const pastFile = "quiet.json"

// savedPast is what a window needs to carry on from the daemon's.
type savedPast struct {
	At time.Time `json:"at"`
	diagnose.Past
}

func savePast(dir string, state savedPast) error {
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, pastFile)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Window returns a window for findings that carries on from the daemon's, if one was watching until just now.
func Window(paths config.Paths, now time.Time) *diagnose.Window {
	window := diagnose.NewWindow()
	var state savedPast
	data, err := os.ReadFile(filepath.Join(folder(paths), pastFile))
	if err != nil {
		return window
	}
	err = json.Unmarshal(data, &state)
	if err == nil && now.Sub(state.At).Abs() <= longestGap {
		window.Recall(state.Past)
	}
	return window
}
