package memcap

import (
	"context"
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"cotenant/config"
)

// A Request is a call that waits because it would pass the limit. Answer it with SetLimit, Refuse or Prolong.
type Request struct {
	// ID stays the same while the call waits.
	ID  RequestID
	GPU int
	// Size is the call's own, and Need what the count would be with it. Need changes as others allocate and free.
	Size, Need config.Bytes
}

// A RequestID tells one waiting call from another.
type RequestID struct {
	gpu, slot int
	word      uint32
}

// Pending gives the calls that wait now.
func (c *Counter) Pending() (requests []Request) {
	c.use(func(shared *layout) { requests = shared.requests(shared.livingSlots()) })
	return requests
}

func (l *layout) requests(living []int) []Request {
	var requests []Request
	for gpu := range l.gpusInUse() {
		for _, slot := range living {
			share := &l.shares[gpu][slot]
			word := share.request.Load()
			if word&stateMask != stateAsking {
				continue
			}
			size := config.Bytes(share.asked.Load())
			id := RequestID{gpu: gpu, slot: slot, word: word}
			requests = append(requests, Request{ID: id, GPU: gpu, Size: size, Need: l.count(gpu, living) + size})
		}
	}
	return requests
}

// Watch calls notify at once, and then whenever a call begins to wait, until the context ends or the counter is
// closed. It takes no CPU in between. Pending tells which calls wait, if any.
func (c *Counter) Watch(ctx context.Context, notify func()) {
	stop := context.AfterFunc(ctx, c.ring)
	defer stop()
	watching := func() bool {
		select {
		case <-c.closed:
			return false
		default:
			return ctx.Err() == nil
		}
	}
	for {
		var rings uint32
		c.use(func(shared *layout) { rings = shared.doorbell.Load() })
		if !watching() {
			return
		}
		notify()
		c.use(func(shared *layout) {
			for shared.doorbell.Load() == rings {
				futex(&shared.doorbell, futexWait, rings)
			}
		})
	}
}

func (c *Counter) ring() {
	c.use(func(shared *layout) {
		shared.doorbell.Add(1)
		wake(&shared.doorbell)
	})
}

// Refuse gives the call CUDA's out-of-memory error, and records it. It does nothing if the call waits no more,
// and lets it go ahead if it has come to fit.
func (c *Counter) Refuse(request Request) {
	c.use(func(shared *layout) {
		if !shared.waits(request) {
			return
		}
		gpu := &shared.gpus[request.GPU]
		need := shared.count(request.GPU, shared.livingSlots()) + request.Size
		if need <= config.Bytes(gpu.limit.Load()) {
			shared.answer(request, stateGranted)
			return
		}
		// The record comes first, because the job may end as soon as it has the answer.
		gpu.refusedSize.Store(uint64(request.Size))
		gpu.refusedNeed.Store(uint64(request.Need))
		gpu.refusedAt.Store(time.Now().UnixNano())
		gpu.recovered.Store(0)
		gpu.refusals.Add(1)
		shared.answer(request, stateRefused)
	})
}

// Prolong has the call wait this long from now, and then for the counter's patience. The caller answers before that:
// a call that gets no answer passes through. None waits for more than an hour in all.
func (c *Counter) Prolong(request Request, wait time.Duration) {
	c.use(func(shared *layout) {
		if shared.waits(request) {
			shared.shareOf(request).waitMs.Store(uint32(min(max(wait, time.Millisecond), time.Hour).Milliseconds()))
		}
	})
}

func (l *layout) shareOf(request Request) *shareLayout {
	return &l.shares[request.ID.gpu][request.ID.slot]
}

func (l *layout) waits(request Request) bool {
	return l.shareOf(request).request.Load() == request.ID.word
}

func (l *layout) answer(request Request, state uint32) {
	word := &l.shareOf(request).request
	if word.CompareAndSwap(request.ID.word, request.ID.word&^stateMask|state) {
		wake(word)
	}
}

const (
	futexWait = 0
	futexWake = 1
)

func wake(word *atomic.Uint32) { futex(word, futexWake, math.MaxInt32) }

// futex has no error worth telling: a waiter looks at its word again, whatever ended the wait.
func futex(word *atomic.Uint32, operation uintptr, value uint32) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), operation, uintptr(value), 0, 0, 0)
}
