package server

import (
	"crypto/rand"
	"crypto/subtle"
	"math"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/session"
)

// A registry finds the session that a cancel request is for.
type registry struct {
	mu      sync.Mutex
	lastID  uint32
	entries map[uint32]registered
}

type registered struct {
	secret  []byte
	session *session.Session
}

func (r *registry) add(s *session.Session) *pgproto3.BackendKeyData {
	secret := make([]byte, 4)
	rand.Read(secret)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries == nil {
		r.entries = map[uint32]registered{}
	}
	for taken := true; taken; _, taken = r.entries[r.lastID] {
		r.lastID = r.lastID%math.MaxInt32 + 1
	}
	r.entries[r.lastID] = registered{secret, s}
	return &pgproto3.BackendKeyData{ProcessID: r.lastID, SecretKey: secret}
}

func (r *registry) remove(key *pgproto3.BackendKeyData) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, key.ProcessID)
}

func (r *registry) cancel(request *pgproto3.CancelRequest) {
	r.mu.Lock()
	entry, found := r.entries[request.ProcessID]
	r.mu.Unlock()
	if found && subtle.ConstantTimeCompare(entry.secret, request.SecretKey) == 1 {
		entry.session.Cancel()
	}
}
