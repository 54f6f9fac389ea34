package demo

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// A sample is a job's flags, and the arguments with which demo-job pretends to be it.
type sample struct {
	name    string
	flags   map[string]string
	pretend string
	work    time.Duration
}

var samples = []sample{
	{"llama-lora", map[string]string{"mem": "44G", "util": "70"}, "--mem 40G --util 68", 150 * time.Second},
	{"resnet-baseline", map[string]string{"mem": "8G", "util": "40"}, "--mem 6.1G --util 38", 70 * time.Second},
	{"vit-eval", map[string]string{"mem": "6G", "util": "25"}, "--mem 4.4G --util 22 --fail", 6 * time.Second},
	{"embed-corpus", map[string]string{"mem": "12G", "util": "20"}, "--mem 9.5G --util 18", 25 * time.Second},
	{"diffusion-xl", map[string]string{"mem": "60G", "util": "85"}, "--mem 55G --util 85", 90 * time.Second},
	{"llama-merge", map[string]string{"mem": "16G", "util": "20", "after": "1"}, "--mem 14G --util 15", 20 * time.Second},
}

// Queue adds the sample jobs and a sweep. Brief ones end within seconds.
func Queue(ctx context.Context, queue *api.Client, here job.Context, brief bool) error {
	submit := func(sweep *job.Sweep, samples ...sample) error {
		submission := job.Submission{Context: here, Sweep: sweep}
		for i, s := range samples {
			if brief {
				s.work /= 100
			}
			spec := job.NewSpec()
			spec.Name = s.name
			spec.Command = strings.Fields(fmt.Sprintf("cotenant demo-job %s --work %s", s.pretend, s.work))
			if sweep != nil {
				spec.Params = []job.Param{{Name: "seed", Value: strconv.Itoa(i + 1)}}
				sweep.Template = spec.Command
			}
			if err := spec.SetAll(s.flags, time.Now()); err != nil {
				return err
			}
			submission.Specs = append(submission.Specs, spec)
		}
		_, err := queue.Submit(ctx, submission)
		return err
	}
	for _, s := range samples {
		if err := submit(nil, s); err != nil {
			return err
		}
	}
	seeds := make([]sample, 24)
	for i := range seeds {
		seeds[i] = sample{fmt.Sprintf("ablation seed=%d", i+1), map[string]string{"mem": "3G", "util": "15", "metric": "accuracy,loss"}, "--mem 2.4G --util 14", 15 * time.Second}
	}
	if brief {
		seeds = seeds[:4]
	}
	return submit(&job.Sweep{Name: "ablation", Limit: 2}, seeds...)
}
