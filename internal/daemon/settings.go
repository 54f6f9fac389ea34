package daemon

import (
	"log"
	"os"
	"time"

	"cotenant/config"
)

// settings follow their files.
type settings struct {
	config.Settings
	// err is what is wrong with the files now. The last good settings then stay in force.
	err error
	// loaded is false until the files have been good once. Nothing starts before that, since
	// the defaults could allow what the files forbid.
	loaded bool
	stamps [2]stamp
}

type stamp struct{ size, modified int64 }

// reload reports whether new settings are in force.
func (s *settings) reload(paths config.Paths) bool {
	var stamps [2]stamp
	for i, path := range []string{paths.MachineSettings, paths.Settings} {
		if status, err := os.Stat(path); err == nil {
			stamps[i] = stamp{status.Size(), status.ModTime().UnixNano()}
		}
	}
	if stamps == s.stamps && s.loaded && s.err == nil {
		return false
	}
	loaded, err := config.Load(paths)
	if err != nil && stamps != s.stamps {
		log.Print(err)
	}
	if err == nil || !s.loaded {
		s.Settings = loaded
	}
	s.stamps, s.err, s.loaded = stamps, err, s.loaded || err == nil
	return err == nil
}

func (d *daemon) followSettings() {
	interval := d.settings.Monitor.Interval
	if !d.settings.reload(d.Paths) {
		return
	}
	if d.settings.Monitor.Interval != interval {
		d.source.Close()
		d.source = d.OpenMonitor(d.settings.Monitor.Interval)
	}
	d.gate.Configure(d.settings.Settings)
	d.fleet.Configure(d.settings.Settings)
	d.recorder.Configure(d.settings.Settings)
	d.chores.pruned = time.Time{}
	d.replan()
}
