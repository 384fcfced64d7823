package stats

import (
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// unparsed stands for the text of a statement that did not compile, in which literals cannot be told from names.
const unparsed = "<not understood>"

// A Slot is where a cached program keeps its entry, to save a look-up. It is safe for concurrent use.
type Slot struct{ shape atomic.Pointer[entry] }

// A Meter times one client's statements, one at a time. Other goroutines may call only Role and Latest.
// Identify, Planned and Gathered do nothing on a nil Meter.
type Meter struct {
	recorder *Recorder
	role     string
	stripe   uint8
	run      Run
	rows     int64
	gathered *gathered // nil unless the statement has gathered

	started atomic.Int64
	latest  atomic.Pointer[entry]
}

// A Run is a statement that has started. The zero Run is one that has not.
type Run struct {
	shape   *entry
	plan    Plan
	resumed bool
}

type gathered struct {
	rows, bytes int64
	tables      []string
}

// Init readies m for a client that has logged in as a role.
func (m *Meter) Init(recorder *Recorder, role string) {
	m.recorder, m.role, m.stripe = recorder, role, uint8(recorder.meters.Add(1)%stripes)
}

// Role returns the role that the client logged in as.
func (m *Meter) Role() string { return m.role }

// Start starts the clock, for a new statement or for more rows of one that Stop has returned.
func (m *Meter) Start(run Run) {
	m.run, m.rows, m.gathered = run, 0, nil
	m.started.Store(now())
	if run.resumed {
		m.setLatest(run.shape)
	}
}

// Identify says which statement has started, unless that is known. A nil text is one that the parser refused.
func (m *Meter) Identify(slot *Slot, text *parser.Shape) {
	if m == nil || m.run.shape != nil {
		return
	}
	role := m.role
	if text != nil && text.Control { // all roles share their programs
		role = ""
	}
	shape := slot.shape.Load()
	if shape == nil || shape.role != role || shape.dropped.Load() {
		redacted := unparsed
		if text != nil {
			redacted = text.Redacted()
		}
		shape = m.recorder.shapes.find(role, redacted)
		slot.shape.Store(shape)
	}
	m.run.shape = shape
	m.setLatest(shape)
}

// setLatest spares the usual case, a repeated statement, an atomic write.
func (m *Meter) setLatest(shape *entry) {
	if m.latest.Load() != shape {
		m.latest.Store(shape)
	}
}

// Planned says how the statement runs. Of the plans of its parts, the costliest kind counts.
func (m *Meter) Planned(plan Plan) {
	if m != nil && !m.run.resumed {
		m.run.plan = max(m.run.plan, plan)
	}
}

// Gathered says what the statement has gathered.
func (m *Meter) Gathered(rows, bytes int64, tables []string) {
	if m == nil {
		return
	}
	m.Planned(Gather)
	if m.gathered == nil {
		m.gathered = &gathered{}
	}
	m.gathered.rows += rows
	m.gathered.bytes += bytes
	m.gathered.tables = tables
}

// Gave counts a row that was sent to the client.
func (m *Meter) Gave() { m.rows++ }

// Stop counts the statement, and logs it if it was slow. It returns what resumes it.
func (m *Meter) Stop(err error, log *zerolog.Logger) Run {
	ended := now()
	took := ended - m.started.Load()
	if m.run.shape == nil {
		m.Identify(&Slot{}, nil)
	}
	t := m.run.shape.counters(m.run.plan, m.stripe)
	t.time.Add(took)
	t.rows.Add(m.rows)
	for longest := t.maxTime.Load(); took > longest && !t.maxTime.CompareAndSwap(longest, took); {
		longest = t.maxTime.Load()
	}
	if ended-t.lastRun.Load() > int64(time.Second) {
		t.lastRun.Store(ended)
	}
	if !m.run.resumed {
		t.calls.Add(1)
		m.recorder.durations[m.stripe][m.run.plan].observe(time.Duration(took))
	}
	if err != nil {
		t.errors.Add(1)
	}
	if g := m.gathered; g != nil {
		t.gatheredRows.Add(g.rows)
		t.gatheredBytes.Add(g.bytes)
		m.run.shape.gatheredTables.Store(&g.tables)
		m.recorder.gatheredRows.Add(float64(g.rows))
		m.recorder.gatheredBytes.Add(float64(g.bytes))
	}
	if slow := m.recorder.slow; slow > 0 && took >= int64(slow) {
		m.logSlow(log.Warn(), time.Duration(took), err)
	}
	m.run.resumed = true
	return m.run
}

// logSlow gives an error's SQLSTATE alone, since its message may quote values.
func (m *Meter) logSlow(line *zerolog.Event, took time.Duration, err error) {
	line.Dur("duration_ms", took).Str("statement", m.run.shape.text).Int64("statement_id", m.run.shape.id).
		Stringer("plan", m.run.plan).Int64("rows", m.rows)
	if g := m.gathered; g != nil {
		line.Int64("gathered_rows", g.rows).Int64("gathered_bytes", g.bytes).Strs("gathered_tables", g.tables)
	}
	if err != nil {
		line.Str("sqlstate", sqlerr.From(err).Code)
	}
	line.Msg("slow statement")
}

// Latest returns the statement that is running or ran last, and when it started.
func (m *Meter) Latest() (statement string, started time.Time) {
	shape := m.latest.Load()
	if shape == nil {
		return "", time.Time{}
	}
	return shape.text, wallTime(m.started.Load())
}
