package server

import (
	"crypto/subtle"

	"github.com/jackc/pgx/v5/pgproto3"
)

// A predecessor forwards cancel requests to the router whose port this one has taken over.
// That router's clients send theirs to the same port.
type predecessor interface {
	PassOn(*pgproto3.CancelRequest)
}

// Cancel serves a cancel request.
func (s *Server) Cancel(request *pgproto3.CancelRequest) {
	if !s.clients.cancel(request) && s.predecessor != nil {
		s.predecessor.PassOn(request)
	}
}

// cancel reports whether the request was for one of the clients.
func (r *registry) cancel(request *pgproto3.CancelRequest) bool {
	r.mu.Lock()
	entry := r.entries[request.ProcessID]
	r.mu.Unlock()
	if entry == nil || subtle.ConstantTimeCompare(entry.secret, request.SecretKey) != 1 {
		return false
	}
	entry.client.session.Cancel()
	return true
}
