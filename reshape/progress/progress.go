// Package progress follows a change of the layout as it runs, for the client's notices and for shunt.moves.
package progress

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// A Phase is what a change is doing, as shunt.moves shows it.
type Phase string

// The phases, in order.
const (
	Waiting   Phase = "waiting"
	Copying   Phase = "copying"
	Indexing  Phase = "indexing"
	Verifying Phase = "verifying"
	Switching Phase = "switching"
	Tidying   Phase = "tidying"
)

// A Row is a row of shunt.moves.
type Row struct {
	Tables      []string `json:"tables"`
	Sources     []string `json:"sources"`
	Targets     []string `json:"targets"`
	Online      bool     `json:"online"`
	Phase       Phase    `json:"phase"`
	Copied      int64    `json:"rows_copied"`
	Total       int64    `json:"rows_total"`
	Rate        int64    `json:"rows_per_second"`
	SecondsLeft *int64   `json:"seconds_left"` // of the copy
}

// A Meter follows a change's progress, and tells the client. It is safe for concurrent use.
type Meter struct {
	notify  func(*pgconn.PgError)
	verbose bool // the client wants notices
	copied  atomic.Int64

	mu                           sync.Mutex
	row                          Row
	lengthy                      bool // each phase is worth a notice
	waitsFor                     string
	began, copyBegan, lastNotice time.Time
}

// Notify passes on a notice or a warning.
func (m *Meter) Notify(report *pgconn.PgError) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.notify(report)
}

// notice gives a notice, if the client wants them. The caller holds the mutex.
func (m *Meter) notice(message string) {
	if m.lastNotice = time.Now(); m.verbose {
		m.notify(&pgconn.PgError{
			Severity: "NOTICE", SeverityUnlocalized: "NOTICE", Code: pgerrcode.SuccessfulCompletion, Message: message,
		})
	}
}

// New returns a meter that gives its notices to notify. Unless verbose, it passes on only warnings.
func New(notify func(*pgconn.PgError), verbose bool) *Meter {
	return &Meter{notify: notify, verbose: verbose}
}

// AddRoute records that rows of a table go from one database to some others.
func (m *Meter) AddRoute(table, source string, targets []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.row.Tables = append(m.row.Tables, table)
	m.row.Sources = append(m.row.Sources, source)
	m.row.Targets = append(m.row.Targets, targets...)
}

// Start begins the clock, once all the routes are added. A lengthy change gives a notice for each phase.
func (m *Meter) Start(online, lengthy bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, names := range []*[]string{&m.row.Tables, &m.row.Sources, &m.row.Targets} {
		*names = slices.Compact(slices.Sorted(slices.Values(*names)))
	}
	m.row.Online, m.lengthy, m.row.Phase = online, lengthy, Waiting
	m.began, m.lastNotice = time.Now(), time.Now()
}

// Counter returns the count of rows copied, for the copy to add to.
func (m *Meter) Counter() *atomic.Int64 { return &m.copied }

// StartCopy enters the phase Copying, with an estimate of the rows.
func (m *Meter) StartCopy(rows int64) {
	m.mu.Lock()
	m.row.Total, m.copyBegan = rows, time.Now()
	m.mu.Unlock()
	m.Enter(Copying)
}

// Enter begins a phase.
func (m *Meter) Enter(p Phase) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.row.Phase == Copying {
		if m.row.Total = m.copied.Load(); m.lengthy {
			m.notice(m.status())
		}
	}
	m.measure()
	m.row.Phase, m.waitsFor, m.row.SecondsLeft = p, "", nil
	if m.lengthy && p != Copying && p != Waiting {
		m.notice(m.status())
	}
}

// WaitFor says what keeps the change from going on.
func (m *Meter) WaitFor(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waitsFor = what
}

// measure brings the counts and the rate up to date. The caller holds the mutex.
func (m *Meter) measure() {
	if m.row.Copied = m.copied.Load(); m.row.Phase != Copying {
		return
	}
	m.row.Total = max(m.row.Total, m.row.Copied)
	if m.row.Rate = int64(float64(m.row.Copied) / time.Since(m.copyBegan).Seconds()); m.row.Rate > 0 {
		m.row.SecondsLeft = new((m.row.Total - m.row.Copied + m.row.Rate - 1) / m.row.Rate)
	}
}

// status says what the change is doing. The caller holds the mutex.
func (m *Meter) status() string {
	switch m.measure(); {
	case m.waitsFor != "":
		return "waiting for " + m.waitsFor
	case m.row.Phase == Waiting:
		return "waiting for open transactions to end"
	case m.row.Phase == Copying && m.row.SecondsLeft != nil:
		return fmt.Sprintf("copying: %s of %s rows, %s rows/s, %s left",
			humanize.Comma(m.row.Copied), humanize.Comma(m.row.Total), humanize.Comma(m.row.Rate),
			time.Duration(*m.row.SecondsLeft)*time.Second)
	}
	return string(m.row.Phase)
}

// Tick gives a notice if one is due. They come less often as the change goes on.
func (m *Meter) Tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.began.IsZero() && time.Since(m.lastNotice) >= time.Second+min(time.Since(m.began)/10, 30*time.Second) {
		m.notice(m.status())
	}
}

// Row returns the progress so far, or nil for a change that carries no rows.
func (m *Meter) Row() *Row {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.measure(); len(m.row.Tables) == 0 {
		return nil
	}
	return new(m.row)
}

// Summarize gives the last notice, if any rows were copied.
func (m *Meter) Summarize(held time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.measure(); m.row.Copied > 0 {
		m.notice(fmt.Sprintf("copied %s %s from %s to %s in %s, at %s rows/s; writers were held for %d ms",
			humanize.Comma(m.row.Copied), english.PluralWord(int(m.row.Copied), "row", ""),
			strings.Join(m.row.Sources, ", "), strings.Join(m.row.Targets, ", "),
			time.Since(m.began).Round(time.Millisecond), humanize.Comma(m.row.Rate), held.Milliseconds()))
	}
	m.began = time.Time{}
}
