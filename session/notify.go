package session

import (
	"bytes"
	"encoding/binary"
	"sync/atomic"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/wire"
)

// notifiers remembers, for home's processes, the client that last notified through each.
// An entry holds the process id above the client's. Two processes may share one, and the older is then forgotten.
type notifiers [1024]atomic.Uint64

func (n *notifiers) entry(process uint32) *atomic.Uint64 { return &n[process%uint32(len(n))] }

// Identify tells the session the process id that its client has been given.
func (s *Session) Identify(pid uint32) { s.pid = pid }

// Notify is called before a statement that may send a notification at home.
func (s *Session) Notify() {
	process := s.links[mapping.Home].conn.PID()
	s.notifiers.entry(process).Store(uint64(process)<<32 | uint64(s.pid))
}

// hear passes on a notice, or a notification with its sender's process id as that client knows it.
func (s *Session) hear(frame wire.Frame) {
	if frame.Type() == wire.NotificationResponse && s.held.Has(mapping.Home) {
		frame = bytes.Clone(frame)
		binary.BigEndian.PutUint32(frame.Body(), s.sender(binary.BigEndian.Uint32(frame.Body())))
	}
	s.client.Notice(frame)
}

func (s *Session) sender(process uint32) uint32 {
	if process == s.links[mapping.Home].conn.PID() { // a listener keeps its connection
		return s.pid
	}
	if entry := s.notifiers.entry(process).Load(); uint32(entry>>32) == process && uint32(entry) != s.pid {
		return uint32(entry)
	}
	return process
}

func (s *Session) onlyNotifications(frame wire.Frame) {
	if frame.Type() == wire.NotificationResponse {
		s.hear(frame)
	}
}
