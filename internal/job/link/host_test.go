package link

import (
	"testing"

	"cotenant/config"
)

func TestTheTriesOfOneRequestDoNotLengthenTheRest(t *testing.T) {
	h := To(config.Paths{State: t.TempDir()}, "not a name") // which fails before ssh
	for try := range quickTries {
		if _, err := h.connect(t.Context(), try > 0); err == nil {
			t.Fatal("it connected")
		}
	}
	if h.rest != shortestRest {
		t.Errorf("the host is left alone for %v", h.rest)
	}
}
