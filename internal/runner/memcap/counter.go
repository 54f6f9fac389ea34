// Package memcap caps a job's GPU memory. A library in C is preloaded into the job, and counts what its processes
// allocate in a Counter. This package is the other end: it sets the limits, and answers calls that would pass them.
//
// A counter is System V shared memory that is marked for removal at once. So it needs no file and no descriptor,
// nothing can truncate or delete it, and it goes with the last process that has it open.
package memcap

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/proc"
)

const (
	// Patience is how long a call waits for a word from cotenant before it passes through.
	Patience = 10 * time.Second
	// ContextSize is what a CUDA context counts for. The driver does not tell its size, which is seldom less.
	ContextSize config.Bytes = 300 << 20
)

// ErrGone is Open's error for a counter that no process had open any more.
var ErrGone = errors.New("the cap's counter is gone")

// An Address lets another process of this user open a counter. It can be stored, and is never used twice.
type Address string

const addressFormat = "%d:%x"

// Options describe a new counter.
type Options struct {
	// UUIDs are the job's GPUs or MIG slices. Everything else names a GPU by its index here.
	UUIDs []string
	// Limit is the first limit on each.
	Limit config.Bytes
	// Shown is the size that the job sees of each. With 0, it sees what the driver says.
	Shown config.Bytes
	// Patience replaces the constant, unless it is 0.
	Patience time.Duration
}

// A Counter is one attempt's count and limits. It is safe for concurrent use, and does nothing once closed.
type Counter struct {
	address Address

	mutex   sync.RWMutex // keeps the memory attached
	segment []byte
	shared  *layout
	closed  chan struct{}
	closing sync.Once
}

// Create makes a counter. It lasts while a process has it open, so whatever must outlive the caller opens it too.
func Create(options Options) (*Counter, error) {
	if len(options.UUIDs) > maxGPUs {
		return nil, fmt.Errorf("a cap covers at most %d GPUs", maxGPUs)
	}
	var uuids [][16]byte
	for _, text := range options.UUIDs {
		uuid, err := parseUUID(text)
		if err != nil {
			return nil, err
		}
		uuids = append(uuids, uuid)
	}
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, int(unsafe.Sizeof(layout{})), 0o600)
	if err != nil {
		return nil, fmt.Errorf("no shared memory for the cap's counter: %w", err)
	}
	segment, err := unix.SysvShmAttach(id, 0, 0)
	_, removal := unix.SysvShmCtl(id, unix.IPC_RMID, nil)
	err = errors.Join(err, removal)
	if err != nil {
		return nil, fmt.Errorf("no shared memory for the cap's counter: %w", err)
	}

	token := rand.Uint64()
	counter := newCounter(Address(fmt.Sprintf(addressFormat, id, token)), segment)
	shared := counter.shared
	shared.magic = layoutMagic
	shared.token = token
	shared.version = layoutVersion
	shared.gpuCount = uint32(len(uuids))
	shared.patienceMs = uint32(cmp.Or(options.Patience, Patience).Milliseconds())
	shared.contextSize = uint64(ContextSize)
	for i, uuid := range uuids {
		shared.gpus[i].uuid = uuid
		shared.gpus[i].shown = uint64(max(options.Shown, 0))
		shared.gpus[i].limit.Store(uint64(max(options.Limit, 0)))
	}
	return counter, nil
}

func parseUUID(text string) ([16]byte, error) {
	_, digits, _ := strings.Cut(text, "-")
	uuid, err := hex.DecodeString(strings.ReplaceAll(digits, "-", ""))
	if err != nil || len(uuid) != 16 {
		return [16]byte{}, fmt.Errorf("CUDA does not know a GPU by the UUID %q", text)
	}
	return [16]byte(uuid), nil
}

// Open finds a counter that another process made. Calls that wait for an answer there go on waiting.
func Open(address Address) (*Counter, error) {
	var id int
	var token uint64
	_, err := fmt.Sscanf(string(address), addressFormat, &id, &token)
	if err != nil {
		return nil, fmt.Errorf("%q is not the address of a cap's counter", address)
	}
	segment, err := unix.SysvShmAttach(id, 0, 0)
	if err != nil {
		return nil, ErrGone
	}
	counter := newCounter(address, segment)
	shared := counter.shared
	switch {
	case shared.magic != layoutMagic || shared.token != token:
		err = ErrGone
	case shared.version != layoutVersion || uintptr(len(segment)) != unsafe.Sizeof(layout{}):
		err = errors.New("another release of cotenant made the cap's counter")
	}
	if err != nil {
		counter.Close()
		return nil, err
	}
	return counter, nil
}

func newCounter(address Address, segment []byte) *Counter {
	return &Counter{
		address: address,
		segment: segment,
		shared:  (*layout)(unsafe.Pointer(unsafe.SliceData(segment))),
		closed:  make(chan struct{}),
	}
}

// Address is what Open and Environment take.
func (c *Counter) Address() Address { return c.address }

// Close lets go of the counter, and ends Watch.
func (c *Counter) Close() {
	c.closing.Do(func() {
		close(c.closed)
		c.ring()
		c.mutex.Lock()
		defer c.mutex.Unlock()
		_ = unix.SysvShmDetach(c.segment)
		c.shared = nil
	})
}

// use calls the function unless the counter is closed.
func (c *Counter) use(function func(*layout)) {
	c.mutex.RLock()
	defer c.mutex.RUnlock()
	if c.shared != nil {
		function(c.shared)
	}
}

// SetLimit changes the limit on every GPU, and gives the count on the fullest. A call may have raced with a
// lower limit, so keep a claim at the larger of the two. Waiting calls that now fit go ahead.
func (c *Counter) SetLimit(limit config.Bytes) (used config.Bytes) {
	c.use(func(shared *layout) {
		for gpu := range shared.gpusInUse() {
			shared.gpus[gpu].limit.Store(uint64(max(limit, 0)))
		}
		living := shared.livingSlots()
		for gpu := range shared.gpusInUse() {
			used = max(used, shared.count(gpu, living))
		}
		for _, request := range shared.requests(living) {
			if request.Need <= limit {
				shared.answer(request, stateGranted)
			}
		}
	})
	return used
}

// Resume puts the cap in force again after a call has gone unanswered.
func (c *Counter) Resume() {
	c.use(func(shared *layout) { shared.unanswered.Store(0) })
}

// A job can write anything to its counter, so its numbers are bounded before they index.
func (l *layout) gpusInUse() int { return int(min(l.gpuCount, maxGPUs)) }

func (l *layout) slotsInUse() int { return int(min(l.slotsUsed.Load(), maxProcesses)) }

func (l *layout) livingSlots() []int {
	var slots []int
	for slot := range l.slotsInUse() {
		if l.slots[slot].holdsMemory() {
			slots = append(slots, slot)
		}
	}
	return slots
}

// holdsMemory follows the library's rule, which c/life.h explains.
func (s *slotLayout) holdsMemory() bool {
	life := s.life.Load()
	if life == 0 || life&lifeClearing != 0 {
		return false
	}
	if isAlive(life) {
		return true
	}
	process, found := proc.Find(int(s.pid.Load()))
	return found && process.Exiting && !process.Dead
}

func isAlive(life uint64) bool {
	var status unix.SysvShmDesc
	_, err := unix.SysvShmCtl(int(life>>32), unix.IPC_STAT, &status)
	if err != nil {
		return !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EIDRM)
	}
	return uint32(status.Segsz) == uint32(life)
}

func (l *layout) count(gpu int, slots []int) config.Bytes {
	var sum uint64
	for _, slot := range slots {
		held := l.shares[gpu][slot].held.Load()
		if held < damagedSize {
			sum += held
		}
	}
	return config.Bytes(sum)
}
