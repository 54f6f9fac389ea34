package container

import (
	"encoding/csv"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	cudaVariable    = "CUDA_VISIBLE_DEVICES"
	runtimeVariable = "NVIDIA_VISIBLE_DEVICES"
	// wrapperVariable is what nvidia-docker chooses GPUs by.
	wrapperVariable = "NV_GPU"
	// cdiPrefix begins a GPU's name in the Container Device Interface.
	cdiPrefix = "nvidia.com/gpu="
)

// A GPU is one of the job's.
type GPU struct {
	Label string `json:"label"`
	UUID  string `json:"uuid"`
}

func (g GPU) answersTo(name string) bool {
	name = strings.TrimPrefix(name, cdiPrefix)
	return name == g.Label || (len(name) > len("GPU-") && strings.HasPrefix(g.UUID, name))
}

func joinUUIDs(gpus []GPU) string {
	var uuids []string
	for _, gpu := range gpus {
		uuids = append(uuids, gpu.UUID)
	}
	return strings.Join(uuids, ",")
}

// pick gives the GPUs with these names, and false if one of them is not there.
func pick(gpus []GPU, names []string) (picked []GPU, ok bool) {
	for _, name := range names {
		i := slices.IndexFunc(gpus, func(gpu GPU) bool { return gpu.answersTo(name) })
		if i < 0 {
			return nil, false
		}
		if !slices.Contains(picked, gpus[i]) {
			picked = append(picked, gpus[i])
		}
	}
	return picked, true
}

// A route is a way to give a container GPUs. A machine may be set up for only one, so a call keeps the one that it uses.
type route int

const (
	byFlag route = iota // --gpus
	byCDI
	byVariable // with NVIDIA's runtime or hook
)

// A request is what a call asks of GPUs.
type request struct {
	route route
	// names are those of particular GPUs, and count is 0 for all.
	names []string
	count int
	none  bool
	// fields are the other parts of --gpus, such as its capabilities.
	fields []string
	// seesAll is set if device files show it GPUs besides those that it is given.
	seesAll bool
}

// asksForGPUs tells the options that a request is read from, and which are then replaced.
func asksForGPUs(o option) bool {
	return o.name == "gpus" || (o.name == "device" && strings.HasPrefix(o.value, cdiPrefix)) || o.sets(runtimeVariable)
}

func (o option) sets(variable string) bool {
	name, _, _ := strings.Cut(o.value, "=")
	return o.name == "env" && name == variable
}

// assigned is the value that an --env gives. Without one of its own, that is the client's.
func (o option) assigned(getenv func(string) string) string {
	name, value, given := strings.Cut(o.value, "=")
	if !given {
		return getenv(name)
	}
	return value
}

func (c Call) request(getenv func(string) string) request {
	r := request{seesAll: c.options.on("privileged")}
	var byName, byDevice bool
	variable := ""
	if c.isNVIDIAs() {
		variable = strings.ReplaceAll(getenv(wrapperVariable), " ", ",")
	}
	for _, o := range c.options {
		switch {
		case o.name == "gpus":
			byName = true
			r.readFlag(o.value)
		case o.sets(runtimeVariable):
			variable = o.assigned(getenv)
		case asksForGPUs(o):
			byDevice = true
			r.readList(strings.TrimPrefix(o.value, cdiPrefix))
		case o.name == "device":
			isCard, _ := filepath.Match("/dev/nvidia[0-9]*", strings.Split(o.value, ":")[0])
			r.seesAll = r.seesAll || isCard
		}
	}
	hasRuntime := c.isNVIDIAs() || strings.Contains(c.options.last("runtime")+c.global.last("runtime"), "nvidia")
	switch {
	case byDevice || (byName && c.Engine == Podman):
		r.route = byCDI
	case byName:
	case hasRuntime || variable != "" || c.global.last("hooks-dir")+c.options.last("hooks-dir") != "":
		r.readList(variable)
		// Docker's own runtime does nothing with the variable.
		if hasRuntime || c.Engine == Podman {
			r.route = byVariable
		}
	case c.Engine == Podman:
		r.route = byCDI
	}
	return r
}

func (c Call) isNVIDIAs() bool { return filepath.Base(c.Program) == "nvidia-docker" }

func (r *request) readList(list string) {
	switch list {
	case "", "all":
	case "none", "void":
		r.none = true
	default:
		r.names = append(r.names, strings.Split(list, ",")...)
	}
}

// readFlag reads the value of --gpus, which is a line of CSV.
func (r *request) readFlag(value string) {
	fields, _ := csv.NewReader(strings.NewReader(value)).Read() // what cannot be read is replaced all the same
	afterDevice := false
	for _, field := range fields {
		key, list, hasKey := strings.Cut(field, "=")
		count, err := strconv.Atoi(strings.TrimPrefix(field, "count="))
		switch {
		case key == "device":
			afterDevice = true
			r.readList(list)
		case !hasKey && (afterDevice || err != nil):
			r.readList(field) // as in device=0,1 without its inner quotes
		case err == nil:
			r.count = max(count, 0)
			r.none = count == 0
		case key != "count":
			r.fields = append(r.fields, field)
		}
	}
}

// among gives the container's GPUs. It reports false if the request is for others than the job has.
func (r request) among(own []GPU) (gpus []GPU, met bool) {
	picked, ok := pick(own, r.names)
	switch {
	case r.none:
		return nil, true
	case !ok || r.count > len(own):
		return own, false
	case len(picked) > 0:
		return picked, true
	case r.count > 0:
		return own[:r.count], true
	}
	return own, true
}

// flags give the container these GPUs. The variable is always set, because most CUDA images set it to all.
func (r request) flags(gpus []GPU) (flags []string) {
	visible := joinUUIDs(gpus)
	switch {
	case len(gpus) == 0:
		visible = "void"
	case r.route == byCDI:
		visible = "void"
		for _, gpu := range gpus {
			flags = append(flags, "--device", cdiPrefix+gpu.Label)
		}
	case r.route == byFlag:
		var line strings.Builder
		_ = csv.NewWriter(&line).WriteAll([][]string{append([]string{"device=" + visible}, r.fields...)}) // a Builder cannot fail
		flags = []string{"--gpus", strings.TrimSpace(line.String())}
	}
	return append(flags, "-e", runtimeVariable+"="+visible)
}

// asNumbered gives GPUs as CUDA names them in a container that has no others.
func asNumbered(gpus []GPU) (inside []GPU) {
	for i, gpu := range gpus {
		inside = append(inside, GPU{Label: strconv.Itoa(i), UUID: gpu.UUID})
	}
	return inside
}

// keepsTo reports whether a value of CUDA_VISIBLE_DEVICES names none but these GPUs.
func keepsTo(visible string, gpus []GPU) bool {
	_, ok := pick(gpus, strings.Split(visible, ","))
	return ok || visible == "" || visible == "-1"
}
