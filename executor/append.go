package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/wire"
)

// chainedStreams gives the rows of paged streams, one stream after another.
type chainedStreams struct{ streams []*stream }

func (t *chainedStreams) Next() (wire.Frame, error) {
	for ; len(t.streams) > 0; t.streams = t.streams[1:] {
		if row, err := t.streams[0].Next(); row != nil || err != nil {
			return row, err
		}
	}
	return nil, nil
}

// appendedStreams gives the rows of several streams as they arrive. A stream that is not read fills its socket, and waits.
//
// A goroutine waits on each stream that has nothing buffered. It owns that stream until it has sent it to woken.
type appendedStreams struct {
	want    *wire.Description
	current *stream
	waiting []*stream
	woken   chan *stream
}

func newAppended(streams []*stream, want *wire.Description) *appendedStreams {
	a := &appendedStreams{want: want, woken: make(chan *stream, len(streams))}
	if len(streams) == 1 {
		a.current = streams[0]
		return a
	}
	for _, s := range streams {
		a.await(s)
	}
	return a
}

func (a *appendedStreams) await(s *stream) {
	a.waiting = append(a.waiting, s)
	go func() {
		s.conn.Wait()
		a.woken <- s
	}()
}

func (a *appendedStreams) wake() {
	a.current = <-a.woken
	a.waiting = slices.DeleteFunc(a.waiting, func(s *stream) bool { return s == a.current })
}

func (a *appendedStreams) Next() (wire.Frame, error) {
	for {
		if a.current != nil && len(a.waiting) > 0 && !a.current.ready() {
			a.await(a.current)
			a.current = nil
		}
		if a.current == nil {
			if len(a.waiting) == 0 {
				return nil, nil
			}
			a.wake()
		}
		switch frame, err := a.current.Next(); {
		case err != nil:
			return nil, err
		case frame == nil:
			a.current = nil
		case frame.Type() != wire.RowDescription:
			return frame, nil
		case a.want != nil:
			if err := a.current.describe(frame, a.want, 0); err != nil {
				return nil, err
			}
		}
	}
}

// stop ends the goroutines, by cancelling what they wait for.
func (a *appendedStreams) stop() {
	for _, s := range a.waiting {
		s.conn.Cancel()
	}
	for len(a.waiting) > 0 {
		a.wake()
	}
}
