package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"cotenant/config"
	"cotenant/internal/base/wholefile"
)

// settings are those in force. They are replaced, never changed.
type settings struct {
	config.Settings
	// err is what is wrong with the files now. The last good settings then stay in force.
	err error
	// loaded is false if the files have never been good. Nothing starts then, since the defaults could allow what the files forbid.
	loaded bool
}

var errSettingsUnread = errors.New("the settings file does not answer, as when its disk hangs")

// A settingsReader follows the settings files on a goroutine of its own, because they are in the user's folders.
// It keeps the last good settings in the state folder, so that they outlast the daemon.
type settingsReader struct {
	paths   config.Paths
	latest  atomic.Pointer[settings]
	changed chan struct{}
	// asks carries a channel to close, or nil, for each wish to have the files read.
	asks chan chan struct{}
	// stuck is set from when a reader gave up on the files until they have answered.
	stuck  atomic.Bool
	stamps [2]fileStamp
}

type fileStamp struct{ size, modified int64 }

func startSettingsReader(ctx context.Context, paths config.Paths) *settingsReader {
	r := &settingsReader{paths: paths, changed: make(chan struct{}, 1), asks: make(chan chan struct{})}
	r.latest.Store(r.restore())
	go r.serve(ctx)
	return r
}

// poll has the files read, unless they are being read already.
func (r *settingsReader) poll() {
	select {
	case r.asks <- nil:
	default:
	}
}

// catchUp returns when latest is newer than the call, or when the files are found to hang. It is not for the loop.
func (r *settingsReader) catchUp(ctx context.Context, timeout time.Duration) {
	if r.stuck.Load() {
		return
	}
	giveUp := time.After(timeout)
	read := make(chan struct{})
	asks := r.asks
	for {
		select {
		case asks <- read:
			asks = nil
		case <-read:
			return
		case <-ctx.Done():
			return
		case <-giveUp:
			r.stuck.Store(true)
			return
		}
	}
}

// problem is what is wrong with the files, or nil.
func (r *settingsReader) problem() error {
	if r.stuck.Load() {
		return errSettingsUnread
	}
	return r.latest.Load().err
}

func (r *settingsReader) serve(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case read := <-r.asks:
			r.read()
			r.stuck.Store(false)
			if read != nil {
				close(read)
			}
		}
	}
}

func (r *settingsReader) read() {
	before := r.latest.Load()
	stamps := r.stampFiles()
	edited := stamps != r.stamps
	if !edited && before.err == nil {
		return
	}
	r.stamps = stamps
	loaded, err := config.Load(r.paths)
	switch {
	case err == nil:
		r.latest.Store(&settings{Settings: loaded, loaded: true})
		r.save(loaded)
	case edited || err.Error() != before.err.Error():
		log.Print(err)
		r.latest.Store(&settings{Settings: before.Settings, loaded: before.loaded, err: err})
	default:
		return
	}
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *settingsReader) stampFiles() (stamps [2]fileStamp) {
	for i, path := range []string{r.paths.MachineSettings, r.paths.Settings} {
		if status, err := os.Stat(path); err == nil {
			stamps[i] = fileStamp{status.Size(), status.ModTime().UnixNano()}
		}
	}
	return stamps
}

func (r *settingsReader) copyPath() string {
	return filepath.Join(r.paths.State, "last-good-settings.json")
}

// save leaves no older copy behind when it fails, since that one could allow what the files now forbid.
func (r *settingsReader) save(good config.Settings) {
	encoded, err := json.Marshal(good)
	if err == nil {
		err = wholefile.WriteUnsynced(r.copyPath(), encoded)
	}
	if err != nil {
		os.Remove(r.copyPath())
	}
}

func (r *settingsReader) restore() *settings {
	good := config.Default()
	encoded, _ := os.ReadFile(r.copyPath())
	if json.Unmarshal(encoded, &good) != nil {
		return &settings{Settings: config.Default(), err: errSettingsUnread}
	}
	return &settings{Settings: good, loaded: true, err: errSettingsUnread}
}
