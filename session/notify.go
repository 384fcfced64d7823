package session

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// notifiers remembers which client last notified through each backend. An entry has the backend's process id in its
// high half, and the client's in its low half. If two backends map to one entry, the older is forgotten.
type notifiers [1024]atomic.Uint64

func (n *notifiers) entry(process uint32) *atomic.Uint64 { return &n[process%uint32(len(n))] }

// SetProcessID tells the session the process id that its client has been given.
func (s *Session) SetProcessID(pid uint32) { s.pid = pid }

// NoteNotify is called before a statement that may send a notification.
func (s *Session) NoteNotify(db mapping.Database) {
	process := s.links[db].conn.PID()
	s.notifiers.entry(process).Store(uint64(process)<<32 | uint64(s.pid))
}

// forwardNotice passes on a notice, or a notification with its sender's process id as that client knows it.
func (s *Session) forwardNotice(frame wire.Frame) {
	if frame.Type() == wire.NotificationResponse {
		frame = bytes.Clone(frame)
		binary.BigEndian.PutUint32(frame.Body(), s.sender(binary.BigEndian.Uint32(frame.Body())))
	}
	s.client.Notice(frame)
}

// sender returns the process id that a notification from a backend should show to the client.
func (s *Session) sender(process uint32) uint32 {
	for db := range s.held.All() {
		if l := &s.links[db]; process == l.conn.PID() && (l.pinned || db == mapping.Home) { // a listener keeps its connections
			return s.pid
		}
	}
	if entry := s.notifiers.entry(process).Load(); uint32(entry>>32) == process && uint32(entry) != s.pid {
		return uint32(entry)
	}
	return process
}

func (s *Session) onlyNotifications(frame wire.Frame) {
	if frame.Type() == wire.NotificationResponse {
		s.forwardNotice(frame)
	}
}

// A listener is what a session listens to.
type listener struct {
	channels []string
	// targets holds those on which it listens too, since a mapped function there may notify.
	targets mapping.Set
}

// listenOnTargets is called once a transaction has ended, with the channels on which home now listens for the session.
func (s *Session) listenOnTargets(channels []string) {
	if s.listener == nil && channels == nil || s.listener != nil && slices.Equal(s.listener.channels, channels) {
		return
	}
	now := &listener{channels: channels}
	if s.listener != nil {
		now.targets = s.listener.targets
	}
	s.listener = now
	notifying, err := backend.CallJSON[[]string](s.links[mapping.Home].conn.Conn, "SELECT shunt.notifying_targets()")
	if err != nil {
		s.markLost(mapping.Home, err)
		return
	}
	document := backend.JSON(append([]string{}, channels...))
	for db, target := range s.Layout.Targets {
		if !now.targets.Has(db) && (channels == nil || !slices.Contains(notifying, target.Name)) {
			continue
		}
		if err = s.acquire(db); err == nil {
			s.MarkDirty(db)
			s.tx.changedTargets = s.tx.changedTargets.With(db) // so that it is pinned for as long as it listens
			_, err = s.links[db].conn.Call("SELECT shunt.listen_on($1)", document)
		}
		now.targets = now.targets.With(db)
		if err != nil {
			s.client.Warn(sqlerr.Warning(sqlerr.From(err).Code,
				fmt.Sprintf("notifications from target %q will not arrive: %s", target.Name, sqlerr.From(err).Message),
				"Once it is back, run UNLISTEN and LISTEN again."))
		}
	}
}

// Listen passes on notifications while the client is idle, until stop is called. It returns nil if none can come.
func (s *Session) Listen(out *wire.Writer) (stop func()) {
	if s.tx.state != txIdle || s.held.Empty() {
		return nil
	}
	var client sync.Mutex
	var stops []func()
	for db := range s.held.All() {
		conn := s.links[db].conn
		conn.OnNotice = func(frame wire.Frame) {
			client.Lock()
			defer client.Unlock()
			s.forwardNotice(frame)
			_ = out.Flush() // its owner sees any error
		}
		stop := conn.Listen()
		stops = append(stops, func() {
			stop()
			conn.OnNotice = s.notice
			if conn.Broken() != nil { // a lock may have gone with it
				s.markLost(db, conn.Broken())
			}
		})
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}
