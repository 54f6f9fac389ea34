package job

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// ErrorFiles lists the files to which the job's line of shell sends standard error, as far as can be told without running it.
func (s Spec) ErrorFiles(c Context) []string {
	line, _ := s.shellLine(c)
	script, _ := ParseShell(line)
	c.Env = slices.Clone(c.Env)
	reader := redirectReader{context: c}
	syntax.Walk(script, reader.visit)
	return reader.files
}

// A redirectReader follows a line's variables and folder, as if each of its commands ran once.
type redirectReader struct {
	context Context
	files   []string
}

func (r *redirectReader) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.Stmt:
		if file := r.errorFile(node.Redirs); file != "" {
			r.files = append(r.files, r.context.Resolve(file))
		}
	case *syntax.BinaryCmd:
		if file := r.fileOfSilentTee(node); file != "" {
			r.files = append(r.files, r.context.Resolve(file))
		}
	case *syntax.Assign:
		if node.Name != nil && node.Value != nil {
			r.context.Env = r.context.Env.With(node.Name.Value, r.expand(node.Value))
		}
	case *syntax.CallExpr:
		if len(node.Args) >= 2 && node.Args[0].Lit() == "cd" {
			folder := r.expand(node.Args[len(node.Args)-1])
			r.context.Dir = Path(filepath.Clean(r.context.Resolve(folder)))
		}
	}
	return true
}

// fileOfSilentTee knows `train 2>&1 | tee log > /dev/null`, which leaves nothing in the job's own log.
func (r *redirectReader) fileOfSilentTee(pipe *syntax.BinaryCmd) string {
	joinsErrors := slices.ContainsFunc(pipe.X.Redirs, func(redirect *syntax.Redirect) bool { return redirect.Op == syntax.DplOut })
	pipesErrors := pipe.Op == syntax.PipeAll || (pipe.Op == syntax.Pipe && joinsErrors)
	if !pipesErrors || programOf(pipe.Y) != "tee" || len(pipe.Y.Redirs) == 0 {
		return ""
	}
	args := pipe.Y.Cmd.(*syntax.CallExpr).Args
	return r.expand(args[len(args)-1])
}

func (r *redirectReader) errorFile(redirects []*syntax.Redirect) string {
	files := map[string]string{} // by descriptor
	for _, redirect := range redirects {
		target := r.expand(redirect.Word)
		descriptor := "1"
		if redirect.N != nil {
			descriptor = redirect.N.Value
		}
		operator := redirect.Op.String()
		switch {
		case operator == ">&" && (target == "1" || target == "2" || target == "-"):
			files[descriptor] = files[target]
		case operator == ">&" || strings.HasPrefix(operator, "&>"):
			files["1"] = target
			files["2"] = target
		case strings.HasPrefix(operator, ">"):
			files[descriptor] = target
		}
	}
	return files["2"]
}

// expand gives "" for a word that needs a command to be run.
func (r *redirectReader) expand(word *syntax.Word) string {
	needsCommand := false
	syntax.Walk(word, func(node syntax.Node) bool {
		_, substitutes := node.(*syntax.ProcSubst) // the library would panic
		needsCommand = needsCommand || substitutes
		return true
	})
	if needsCommand {
		return ""
	}
	value, _ := expand.Literal(&expand.Config{Env: expand.FuncEnviron(r.context.Getenv)}, word)
	return value
}
