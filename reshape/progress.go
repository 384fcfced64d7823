package reshape

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// A phase is what a change is doing, as shunt.moves shows it.
type phase string

const (
	waiting   phase = "waiting"
	copying   phase = "copying"
	indexing  phase = "indexing"
	verifying phase = "verifying"
	switching phase = "switching"
	tidying   phase = "tidying"
)

// progress is a row of shunt.moves.
type progress struct {
	Tables      []string `json:"tables"`
	Sources     []string `json:"sources"`
	Targets     []string `json:"targets"`
	Online      bool     `json:"online"`
	Phase       phase    `json:"phase"`
	Copied      int64    `json:"rows_copied"`
	Total       int64    `json:"rows_total"`
	Rate        int64    `json:"rows_per_second"`
	SecondsLeft *int64   `json:"seconds_left"` // of the copy
}

// A meter follows a change's progress, and tells the client. It is safe for concurrent use.
type meter struct {
	notify  func(*pgconn.PgError)
	verbose bool // the client wants notices
	copied  atomic.Int64

	mu sync.Mutex
	progress
	lengthy                 bool // each phase is worth a notice
	waitsFor                string
	began, copyBegan, spoke time.Time
}

// say passes on a notice or a warning.
func (m *meter) say(report *pgconn.PgError) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.notify(report)
}

// notice needs the mutex.
func (m *meter) notice(message string) {
	if m.spoke = time.Now(); m.verbose {
		m.notify(&pgconn.PgError{Severity: "NOTICE", SeverityUnlocalized: "NOTICE", Code: pgerrcode.SuccessfulCompletion, Message: message})
	}
}

func (m *meter) describe(tables []*move, w way) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, table := range tables {
		for source, targets := range table.routes {
			m.Tables, m.Sources, m.Targets = append(m.Tables, table.String()), append(m.Sources, source), append(m.Targets, targets...)
		}
	}
	for _, names := range []*[]string{&m.Tables, &m.Sources, &m.Targets} {
		*names = slices.Compact(slices.Sorted(slices.Values(*names)))
	}
	m.Online, m.lengthy, m.Phase = w == online, w != shortHold, waiting
	m.began, m.spoke = time.Now(), time.Now()
}

// expect begins the copy.
func (m *meter) expect(rows int64) {
	m.mu.Lock()
	m.Total, m.copyBegan = rows, time.Now()
	m.mu.Unlock()
	m.enter(copying)
}

func (m *meter) enter(p phase) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Phase == copying {
		if m.Total = m.copied.Load(); m.lengthy {
			m.notice(m.status())
		}
	}
	m.measure()
	if m.Phase, m.waitsFor, m.SecondsLeft = p, "", nil; m.lengthy && p != copying && p != waiting {
		m.notice(m.status())
	}
}

// await says what keeps the change from going on.
func (m *meter) await(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waitsFor = what
}

// measure needs the mutex.
func (m *meter) measure() {
	if m.Copied = m.copied.Load(); m.Phase != copying {
		return
	}
	m.Total = max(m.Total, m.Copied)
	if m.Rate = int64(float64(m.Copied) / time.Since(m.copyBegan).Seconds()); m.Rate > 0 {
		m.SecondsLeft = new((m.Total - m.Copied + m.Rate - 1) / m.Rate)
	}
}

// status needs the mutex.
func (m *meter) status() string {
	switch m.measure(); {
	case m.waitsFor != "":
		return "waiting for " + m.waitsFor
	case m.Phase == waiting:
		return "waiting for open transactions to end"
	case m.Phase == copying && m.SecondsLeft != nil:
		return fmt.Sprintf("copying: %s of %s rows, %s rows/s, %s left",
			humanize.Comma(m.Copied), humanize.Comma(m.Total), humanize.Comma(m.Rate), time.Duration(*m.SecondsLeft)*time.Second)
	}
	return string(m.Phase)
}

// report gives a notice if one is due. They come less often as the change goes on.
func (m *meter) report() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.began.IsZero() && time.Since(m.spoke) >= time.Second+min(time.Since(m.began)/10, 30*time.Second) {
		m.notice(m.status())
	}
}

// read returns nil for a change that carries no rows.
func (m *meter) read() *progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.measure(); len(m.Tables) == 0 {
		return nil
	}
	return new(m.progress)
}

func (m *meter) summarize(held time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.measure(); m.Copied > 0 {
		m.notice(fmt.Sprintf("copied %s rows from %s to %s in %s, at %s rows/s; writers were held for %d ms",
			humanize.Comma(m.Copied), strings.Join(m.Sources, ", "), strings.Join(m.Targets, ", "),
			time.Since(m.began).Round(time.Millisecond), humanize.Comma(m.Rate), held.Milliseconds()))
	}
	m.began = time.Time{}
}
