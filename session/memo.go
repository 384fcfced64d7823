package session

import "sync"

// maxMemo bounds a memo's entries. Beyond it, it starts afresh.
const maxMemo = 1 << 14

// A memo remembers what the databases have answered in the latest epoch. It is safe for concurrent use.
type memo[K comparable, V any] struct {
	mu      sync.RWMutex
	epoch   uint64
	answers map[K]V
}

// get returns the answer for a key in an epoch, and asks for it if it is not known.
func (m *memo[K, V]) get(epoch uint64, key K, ask func() (V, error)) (V, error) {
	m.mu.RLock()
	answer, known := m.answers[key]
	known = known && m.epoch == epoch
	m.mu.RUnlock()
	if known {
		return answer, nil
	}
	answer, err := ask()
	if err == nil {
		m.put(epoch, key, answer)
	}
	return answer, err
}

func (m *memo[K, V]) put(epoch uint64, key K, answer V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers == nil || epoch > m.epoch || len(m.answers) >= maxMemo {
		m.epoch, m.answers = epoch, map[K]V{}
	}
	if epoch == m.epoch {
		m.answers[key] = answer
	}
}
