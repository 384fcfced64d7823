package session

import "sync"

// maxMemo bounds a memo's entries. Beyond it, it starts afresh.
const maxMemo = 1 << 15

// A memo remembers what home has answered. It is safe for concurrent use.
type memo[K comparable, V any] struct {
	mu      sync.RWMutex
	answers map[K]V
}

// get returns the answer for a key, and asks for it if it is not known.
func (m *memo[K, V]) get(key K, ask func() (V, error)) (V, error) {
	m.mu.RLock()
	answer, known := m.answers[key]
	m.mu.RUnlock()
	if known {
		return answer, nil
	}
	answer, err := ask()
	if err != nil {
		return answer, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.answers)%maxMemo == 0 {
		m.answers = map[K]V{}
	}
	m.answers[key] = answer
	return answer, nil
}
