package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestHostsAreSavedAndReadBack(t *testing.T) {
	paths := Paths{Settings: filepath.Join(t.TempDir(), "config.toml")}
	for typed, want := range map[string][]string{"lab-02, me@lab-03,lab-02": {"lab-02", "me@lab-03"}, "": nil} {
		if err := Save(paths, "remote.hosts", typed); err != nil {
			t.Fatal(err)
		}
		settings, err := Load(paths)
		if err != nil || !slices.Equal(settings.Remote.Hosts, want) {
			t.Errorf("%q came back as %q, %v", typed, settings.Remote.Hosts, err)
		}
	}
}

func TestBadHostsAreRefused(t *testing.T) {
	for typed, want := range map[string]string{"lab,all": "USER@all", "auto": "USER@auto", "-v": "not a host name", "a;b": "not a host name"} {
		err := new(Default()).Set("remote.hosts", typed)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", typed, err)
		}
	}
}
