package server

import (
	"crypto/rand"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"
)

// firstClientID is above any real process id, so that pg_cancel_backend with a client's id cannot hit an unrelated backend.
const firstClientID = 1 << 30

// A registry holds the clients that have logged in, so that their statements can be stopped.
type registry struct {
	limit int

	mu      sync.Mutex
	lastID  uint32
	entries map[uint32]*registryEntry
}

type registryEntry struct {
	id     uint32
	secret []byte
	client *client
	// lastPhase is the client's phase at the last look.
	lastPhase uint64
}

// add gives a client its key, which is longer from protocol 3.2 on.
func (r *registry) add(c *client, protocol uint32) (*pgproto3.BackendKeyData, error) {
	secret := make([]byte, 4)
	if protocol >= pgproto3.ProtocolVersion32 {
		secret = make([]byte, 32)
	}
	rand.Read(secret)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.entries) >= r.limit {
		return nil, errTooManyClients(r.limit)
	}
	if r.entries == nil {
		r.entries = map[uint32]*registryEntry{}
	}
	for taken := true; taken; _, taken = r.entries[r.lastID] {
		r.lastID = max(r.lastID%math.MaxInt32+1, firstClientID)
	}
	r.entries[r.lastID] = &registryEntry{id: r.lastID, secret: secret, client: c}
	return &pgproto3.BackendKeyData{ProcessID: r.lastID, SecretKey: secret}, nil
}

func (r *registry) remove(key *pgproto3.BackendKeyData) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, key.ProcessID)
}

func (r *registry) all() []*registryEntry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.entries))
}
