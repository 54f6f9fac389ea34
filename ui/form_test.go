package ui

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

func (s *session) submitted(t *testing.T) job.Spec {
	t.Helper()
	if len(s.recorded.submissions) != 1 {
		t.Fatalf("%d submissions:\n%s", len(s.recorded.submissions), s.screen())
	}
	return s.recorded.submissions[0].Specs[0]
}

func TestTheFormQueuesWhatWasTyped(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 0, ""), api.Listing{})
	s.press("apython train.py --tag 'a b'", "tab", "8G", "tab", "2", "tab", "40", "tab", "-1", "tab", "tab", "--time-limit 2h --hold --retries=3")
	s.shows(t, "~/work", "conda vision", "would start now", "train.py")
	s.press("enter")
	want := job.Spec{
		Command: job.Words{"python", "train.py", "--tag", "a b"}, Name: "train.py", GPUs: 2, Memory: config.Memory{Bytes: 8 * config.GiB},
		Util: config.Known(40.0), Priority: -1, TimeLimit: 2 * time.Hour, Hold: true, Retries: config.Known(3),
	}
	if got := s.submitted(t); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	s.shows(t, "Queued job 99")
}

func TestBadInputQueuesNothingAndStays(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{
		"":                            "there is no command",
		"echo 'open":                  "the shell could not read",
		"true,tab,8":                  "has no unit",
		"CUDA_VISIBLE_DEVICES=1 true": "--on 1",
		"true,tab,up,tab,tab,tab,tab,tab,tab,--bogus": "--bogus is not a flag",
		"true,tab,tab,tab,tab,tab,tab,--after":        "--after needs a value",
	} {
		s := sessionOf(t, busyMachine(1, 0, ""), api.Listing{})
		s.press("a")
		s.press(strings.Split(typed, ",")...)
		s.press("enter")
		s.shows(t, "Queue a command", want)
		if len(s.recorded.submissions) > 0 {
			t.Errorf("%q was queued", typed)
		}
	}
}

func TestARefusedFormComesBackWithItsText(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 0, ""), api.Listing{})
	s.recorded.refusal = errors.New("the disk is full")
	s.press("amake all", "enter")
	s.shows(t, "make all", "the disk is full")
	s.press("enter")
	if tries := s.recorded.submissions; len(tries) != 2 || tries[0].Key != tries[1].Key {
		t.Errorf("a second try must have the first one's key: %+v", tries)
	}
}

func TestAPasteIsTextAndKeepsItsMeaning(t *testing.T) {
	t.Parallel()
	for pasted, want := range map[string]job.Words{
		"python train.py \\\r\n\t--lr 1\r\n": {"python", "train.py", "--lr", "1"},
		"cd x\rqxy # note\rmake":             {"cd x\nqxy # note\nmake"},
		"printf 'a\tb'":                      {"printf", "a\tb"},
	} {
		s := sessionOf(t, busyMachine(1, 0, ""), queueOf(1, "train"))
		s.paste(pasted)
		s.press("enter")
		if got := s.submitted(t).Command; !slices.Equal(got, want) || s.quit || len(s.recorded.changes) > 0 {
			t.Errorf("%q gave %q", pasted, got)
		}
	}
}

func TestRecall(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{
		"up":                     "python train --seed 3 with 8G",
		"up,up,up,up,down":       "python train --seed 2 with 8G",
		"seed 1,up":              "python train --seed 1 with 8G",
		"pyth,up,down":           "pyth with whole",
		"tab,2G,up,up":           "python train --seed 3 with 2G",
		"true,up,tab,ctrl+t,tab": "true with 5G",
	} {
		s := sessionOf(t, busyMachine(1, 0, ""), queueOf(3, "train"))
		s.recorded.suggested = config.Known(5 * config.GiB)
		s.press("a")
		s.press(append(strings.Split(keys, ","), "enter")...)
		if spec := s.submitted(t); spec.Line()+" with "+spec.Memory.String() != want {
			t.Errorf("%s: got %s with %s, want %s", keys, spec.Line(), spec.Memory, want)
		}
	}
}

func TestADuplicateKeepsItsFolderAndFlags(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 0, ""), queueOf(1, "train"))
	s.press("d0", "enter") // typed before the job's source has come
	spec := s.submitted(t)
	if spec.Line() != "python train --seed 10" || spec.TimeLimit != time.Hour || s.recorded.submissions[0].Context.Dir != "/where/it/was/added" {
		t.Errorf("got %+v", s.recorded.submissions[0])
	}
}

func TestThresholdsAreSavedOnlyIfAllAreGood(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 0, ""), api.Listing{})
	s.press("t", "ctrl+u", "120", "down", "ctrl+u", "lots", "enter")
	s.shows(t, `"lots" is not a percentage`)
	s.press("ctrl+u", "80", "enter")
	if want := []string{"admission.max_util=120", "admission.max_occupancy=80"}; !slices.Equal(s.recorded.saved, want) {
		t.Errorf("saved %v, want %v", s.recorded.saved, want)
	}
}
