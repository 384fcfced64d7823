// Package stats counts what statements cost, by their shape and by the kind of their plan.
//
// Counting a statement takes no lock, no look-up and no allocation: its program remembers its shape's counters.
// The only text that is kept or logged is the redacted one, so no literal, parameter or comment leaves a session.
package stats

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// A Plan is the way in which a statement ran.
type Plan uint8

// The plans.
const (
	Utility Plan = iota // it is not planned, or failed before it had a plan
	Relay               // whole, on one database
	Append              // on several targets, whose rows are passed on
	Merge               // on several targets, whose rows are interleaved
	Write               // a write on several targets
	Copy                // COPY of a placed table
	Gather              // rows were brought from one database to another
	plans
)

func (p Plan) String() string {
	return [plans]string{"utility", "relay", "append", "merge", "write", "copy", "gather"}[p]
}

// A Recorder is what the meters of one router share. It is safe for concurrent use.
type Recorder struct {
	slow   time.Duration
	shapes shapes
	meters atomic.Uint32

	durations                   durations
	gatheredRows, gatheredBytes prometheus.Counter
}

// NewRecorder registers its metrics. It has statements logged that take slow or longer, unless that is zero.
func NewRecorder(metrics prometheus.Registerer, slow time.Duration) *Recorder {
	with := promauto.With(metrics)
	r := &Recorder{
		slow:   slow,
		shapes: shapes{known: map[shapeKey]*entry{}},
		gatheredRows: with.NewCounter(prometheus.CounterOpts{
			Name: "pgshunt_gathered_rows_total", Help: "Rows brought from one database to finish a statement in another.",
		}),
		gatheredBytes: with.NewCounter(prometheus.CounterOpts{
			Name: "pgshunt_gathered_bytes_total", Help: "The size of the gathered rows.",
		}),
	}
	metrics.MustRegister(prometheus.CollectorFunc(r.durations.collect))
	return r
}

// An instant is a reading of the monotonic clock alone, which costs half of time.Now.
type instant = int64

var epoch = time.Now()

func now() instant { return int64(time.Since(epoch)) }

// wallTime counts back from the present, so that it follows any step of the wall clock.
func wallTime(i instant) time.Time { return time.Now().Add(time.Duration(i - now())) }
