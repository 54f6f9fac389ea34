package config

import (
	"fmt"
	"slices"
	"strings"

	"cotenant/internal/base/hostname"
)

// Remote names the lab's other machines.
type Remote struct {
	Hosts []string // as ssh takes them
}

// Each host costs a connection, and every `--host all` asks them all.
const mostHosts = 64

func parseHosts(s string) ([]string, error) {
	var hosts []string
	for _, name := range strings.FieldsFunc(s, separatesItems) {
		if err := hostname.Check(name); err != nil {
			return nil, err
		}
		if name == hostname.All || name == hostname.Auto {
			return nil, fmt.Errorf("%q has its own meaning to --host: for a host of that name, write USER@%s", name, name)
		}
		if !slices.Contains(hosts, name) {
			hosts = append(hosts, name)
		}
		if len(hosts) > mostHosts {
			return nil, fmt.Errorf("at most %d hosts can be named", mostHosts)
		}
	}
	return hosts, nil
}

func showHosts(hosts []string) any { return append([]string{}, hosts...) }

func separatesItems(r rune) bool { return r == ',' || r == ' ' }
