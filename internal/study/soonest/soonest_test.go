package soonest

import (
	"errors"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job/api"
)

func after(wait time.Duration) api.Prospect { return api.Prospect{Wait: config.Known(wait)} }

func TestChoose(t *testing.T) {
	sharing := after(0)
	sharing.Shares = true
	guessed := after(time.Hour)
	guessed.Guessed = true
	for _, c := range []struct {
		here, there api.Prospect
		why         string
	}{
		{after(0), after(0), "chose this machine, where it would start now; on lab now"},
		{sharing, after(0), "chose lab, where it would start now; on this machine now, beside another job"},
		{sharing, after(time.Minute), "chose this machine, where it would start now, beside another job; on lab in about 1m00s"},
		{after(2 * time.Hour), guessed, "chose lab, where it would start in 1h00m, at a guess; on this machine in about 2h00m"},
		{api.Prospect{}, guessed, "chose lab, where it would start in 1h00m, at a guess; on this machine at no time that can be foreseen"},
		{api.Prospect{Paused: true}, api.Prospect{}, "chose lab, where it would start at no time that can be foreseen; on this machine once the queue is resumed"},
		{
			api.Prospect{Queued: 1, GPUs: 1}, api.Prospect{Queued: 3, GPUs: 4},
			"chose lab, where it would start at no time that can be foreseen, behind 3 queued jobs; on this machine at no time that can be foreseen, behind 1 queued job",
		},
	} {
		choice, err := Choose([]Answer{{Prospect: c.here}, {Host: "lab", Prospect: c.there}}, 1)
		if err != nil || choice.Why != c.why {
			t.Errorf("got %q, %v\nwant %q", choice.Why, err, c.why)
		}
	}
}

func TestHostsThatArePassedOverAreNamed(t *testing.T) {
	answers := []Answer{{Err: errors.New("no GPU")}, {Host: "lab", Prospect: after(time.Hour)}}
	choice, err := Choose(answers, 1)
	if err != nil || choice.Host != "lab" || len(choice.PassedOver) != 1 || choice.PassedOver[0] != "passed over this machine: no GPU" {
		t.Errorf("got %+v, %v", choice, err)
	}
	answers[1].Err = errors.New("unreachable")
	_, err = Choose(answers, 1)
	if err == nil || err.Error() != "no host can take it\npassed over this machine: no GPU\npassed over lab: unreachable" {
		t.Errorf("got %v", err)
	}
}
