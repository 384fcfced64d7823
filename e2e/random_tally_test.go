package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var particulars = regexp.MustCompile(`<[A-Z][^>]*>|"[^"]*"|\d+`)

// signature leaves out the names, numbers and command tags in which two reports of one fault differ.
func signature(text string) string { return particulars.ReplaceAllString(text, "") }

const distinctFailures = "distinct failures"

// A tally counts what happened on all layouts.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
	seen   map[string]bool
}

func (t *tally) add(event string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[event]++
}

func (t *tally) isNew(signature string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen := t.seen[signature]
	t.seen[signature] = true
	return !seen
}

func (t *tally) full() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[distinctFailures] >= *randomFailures
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := []string{"summary"}
	for _, event := range slices.Sorted(maps.Keys(t.counts)) {
		share := 100 * float64(t.counts[event]) / float64(cmp.Or(t.counts["generated"], 1))
		lines = append(lines, fmt.Sprintf("%7d %6.2f%%  %s", t.counts[event], share, event))
	}
	return strings.Join(lines, "\n")
}
