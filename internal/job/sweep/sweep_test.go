package sweep

import (
	"encoding/csv"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/job"
)

func tableOf(content string) func(...string) (*tabular.Table, error) {
	return func(columns ...string) (*tabular.Table, error) {
		return tabular.Parse("t.csv", strings.NewReader(content), columns...)
	}
}

func expand(r Request) (commands string, remarks []string, err error) {
	submission, remarks, err := Expand(r, job.Context{}, time.Now())
	lines := make([]string, len(submission.Specs))
	for i, spec := range submission.Specs {
		lines[i] = strings.Join(spec.Command, " ")
	}
	return strings.Join(lines, "|"), remarks, err
}

var lists = map[string]string{
	"1e-3, 1e-4":     "1e-3|1e-4",
	"1..3,10":        "1|2|3|10",
	"1..-1":          "1|0|-1",
	"08..10":         "08|09|10",
	"0..10..4":       "0|4|8",
	"0.1..0.3..0.1":  "0.1|0.2|0.3",
	"-0.5..0.5..0.5": "-0.5|0.0|0.5",
	"[1,2],f(3,4)":   "[1,2]|f(3,4)",
	`a\,b,"",\[`:     "a,b||[",
	"../a,v1..v2":    "../a|v1..v2",
	"{x},{id}":       "{x}|{id}",
}

func TestValues(t *testing.T) {
	for list, want := range lists {
		got, _, err := expand(Request{Command: []string{"<{x}>"}, Params: []string{"x=" + list}})
		want = "<" + strings.ReplaceAll(want, "|", ">|<") + ">"
		if err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", list, got, err, want)
		}
	}
}

func TestOtherBracesPassThrough(t *testing.T) {
	const word = `{"a":{"b":{x}}} ${x} ${V:-d} {} {1..3} {a..c} a{2} {p,q} { x } {{print}}`
	got, _, err := expand(Request{Command: []string{"echo", word}, Params: []string{"x=7"}})
	if want := `echo {"a":{"b":7}} ${x} ${V:-d} {} {1..3} {a..c} a{2} {p,q} { x } {print}`; err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestTableTimesParamsFillsFlagsToo(t *testing.T) {
	submission, remarks, err := Expand(Request{
		Command: []string{"train", "{batch_size}", "{seed}", "{id}"},
		Flags:   map[string]string{"mem": "{mem}", "name": "b{batch_size}", "output": "{id}.log", "priority": "3"},
		Params:  []string{"seed=1,2"},
		Table:   tableOf("Plan\nMem;Batch Size;Notes\n4G;8;a\n8G;16;b\n"),
	}, job.Context{Env: job.Words{"CUDA_VISIBLE_DEVICES=1"}}, time.Now())
	if err != nil || len(submission.Specs) != 4 {
		t.Fatal(submission, err)
	}
	third := submission.Specs[2]
	if !slices.Equal(third.Command, job.Words{"train", "16", "1", job.IDMark}) || third.Memory.Bytes != 8*config.GiB ||
		third.Name != "b16" || third.Output != job.IDMark+".log" || third.Priority != 3 ||
		!slices.Equal(third.Params, []job.Param{{Name: "mem", Value: "8G"}, {Name: "batch_size", Value: "16"}, {Name: "seed", Value: "1"}}) {
		t.Errorf("the third job is %+v", third)
	}
	if len(remarks) != 2 || !strings.Contains(remarks[0], "no placeholder uses Notes") || !strings.Contains(remarks[1], "acts as --on") {
		t.Errorf("remarks: %q", remarks)
	}
}

func TestRefusals(t *testing.T) {
	param := func(command string, params ...string) Request {
		return Request{Command: strings.Fields(command), Params: params}
	}
	table := func(command, content string, params ...string) Request {
		return Request{Command: strings.Fields(command), Params: params, Table: tableOf(content)}
	}
	shell := func(script string) Request {
		return Request{Command: []string{script}, Flags: map[string]string{"shell": "true"}, Params: []string{"x=1,$(a)"}}
	}
	for want, r := range map[string]Request{
		"nothing to sweep":              param("a"),
		"{lrr} is not a parameter":      param("a {lrr}", "lr=1"),
		"--param lr is not used":        param("a ${lr}", "lr=1"),
		"given twice":                   param("a {x}", "x=1", "x=2"),
		"--param x has no values":       param("a {x}", "x"),
		"a value is missing":            param("a {x}", "x=1,"),
		"needs a step":                  param("a {x}", "x=0.1..0.5"),
		"1e-4..1e-2 is not FIRST..LAST": param("a {x}", "x=1e-4..1e-2"),
		"step of zero":                  param("a {x}", "x=1..2..0"),
		"bracket is not closed":         param("a {x}", "x=[1,2"),
		"another name":                  param("a {id}", "id=1"),
		"(x has 1000, y has 1000)":      param("a {x} {y}", "x=1..1000", "y=1..1000"),
		"x has 999999999999999999":      param("a {x}", "x=1..999999999999999999"),
		"more than 128 MiB":             param("a {x} "+strings.Repeat("b", 100_000), "x=1..9999"),
		"CUDA_VISIBLE_DEVICES=0 in":     param("CUDA_VISIBLE_DEVICES={x} a", "x=0,1"),
		"no column is named y":          table("a {x} {y}", "x,z\n1,2\n"),
		"looks like a row of totals":    table("a {x}", "x,y\na,1\nb,2\nTotal,3\n"),
		"may separate thousands":        table("a {x}", "x;y\n20.000;1\n"),
		`t.csv:3: with m=GB x=1: --mem`: {
			Command: []string{"a", "{x}"}, Flags: map[string]string{"mem": "{m}"}, Params: []string{"x=1,2"}, Table: tableOf("m\n1G\nGB\n"),
		},
		"no rows":                        table("a {x}", "x\n"),
		"no column of t.csv is used":     table("a", "x\n1\n"),
		"both a --param and a column":    table("a {x} {y}", "x,y\n1,2\n", "x=1"),
		"rename the column":              table("a {x} {id}", "x,id\n1,2\n"),
		`t.csv:2: x is "0,1", which`:     table("a {x}", "x;y\n0,1;2\n"),
		"t.csv:3: the column y is not":   table("a {x}", "x,y\n1,2\n1,3\n"),
		"with x=$(a): {x} stands in ari": shell("echo $(( {x} + 1 ))"),
		"in a here-document":             shell("cat <<E\n{x}\nE"),
		"in backquotes":                  shell("echo `echo '{x}'`"),
		"in ${...}":                      shell(`echo "${V:-{x}}"`),
		"after a backslash":              shell(`echo \{x}`),
		"in a comment":                   shell("echo # {x}"),
		"not Bash's syntax":              shell("echo (a {x})"),
	} {
		if _, _, err := expand(r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOddCellIsRemarkedOn(t *testing.T) {
	got, remarks, err := expand(Request{Command: []string{"{t}"}, Table: tableOf("t\n(s)\n1\n2\n")})
	if err != nil || got != "(s)|1|2" || len(remarks) != 1 || !strings.HasPrefix(remarks[0], `t.csv:2: t is "(s)"`) {
		t.Error(got, remarks, err)
	}
}

func TestOddColumnsAreRemarkedOn(t *testing.T) {
	for content, want := range map[string]string{"t,u\n,1\n,2\n": "the column t is empty", "t,u\n\"20,000\",1\n": `t.csv:2: t is "20,000"`} {
		_, remarks, err := expand(Request{Command: []string{"a", "{t}", "{u}"}, Table: tableOf(content)})
		if err != nil || len(remarks) != 1 || !strings.Contains(remarks[0], want) {
			t.Errorf("%q: %q, %v", content, remarks, err)
		}
	}
}

func TestValuesStayTextInRealShells(t *testing.T) {
	values := []string{"1", "", "a  b", `it's`, `"q"`, "$(echo no)`echo no`$HOME", `\`, `\'; echo no #`, "*", "~", "a\nb", "!1", "{a,b}", "é"}
	var table strings.Builder
	out := csv.NewWriter(&table)
	_ = out.Write([]string{"x", "row"})
	for _, value := range values {
		_ = out.Write([]string{value, "r"})
	}
	out.Flush()
	check := func(shell string, r Request) {
		r.Table = tableOf(table.String())
		c := job.Context{Env: job.Words{"SHELL=" + shell}}
		submission, _, err := Expand(r, c, time.Now())
		if err != nil || len(submission.Specs) != len(values) {
			t.Fatalf("%q: %v", r.Command, err)
		}
		for i, spec := range submission.Specs {
			_, argv := spec.Argv(c)
			if got, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil || string(got) != "<"+values[i]+">" {
				t.Errorf("%q printed %q for %q: %v", argv, got, values[i], err)
			}
		}
	}
	for _, script := range []string{
		`printf '<%s>' {x}`, `printf %s "<{x}>"`, `printf %s '<{x}>'`, `printf '<%s>' "$(printf %s {x})"`,
		`v={x}; printf '<%s>' "$v"`, `e=; printf '<%s>' "$e{x}"`, `e=; printf '<%s>' $e{x}`, `printf '<%s>' {x}>&1`,
		`sh -c 'printf "<%s>" {x}'`, `env sh -c "printf %s '<{x}>'"`, `eval "printf %s \"<{x}>\""`,
	} {
		check("bash", Request{Command: []string{script}, Flags: map[string]string{"shell": "true"}})
		check("", Request{Command: []string{"sh", "-c", script}})
	}
	check("", Request{Command: []string{"nice", "bash", "-euo", "pipefail", "-c", `printf '<%s>' {x}`}})
	check("", Request{Command: []string{"sh", "-c", `printf '<%s>' "$1"`, "sh", "{x}"}})
}

func FuzzExpand(f *testing.F) {
	for list := range lists {
		f.Add(`sh -c "echo '{x}' $(a {x})" {{y}}`, list)
	}
	f.Fuzz(func(t *testing.T, script, list string) {
		r := Request{Command: []string{script}, Flags: map[string]string{"shell": "true"}, Params: []string{"x=" + list}}
		submission, _, err := Expand(r, job.Context{}, time.Now())
		if n := len(submission.Specs); err == nil && (n == 0 || n > job.MaxSubmission) {
			t.Errorf("%d jobs", n)
		}
	})
}
