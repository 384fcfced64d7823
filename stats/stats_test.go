package stats

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/parser"
)

// A program is a statement as the plan cache holds it.
type program struct {
	slot Slot
	text parser.Shape
}

func compile(t testing.TB, sql string) *program {
	p := &program{}
	if err := p.text.Scan([]byte(sql), true); err != nil {
		t.Fatal(err)
	}
	return p
}

var noLog = zerolog.Nop()

func (p *program) run(m *Meter, extra time.Duration) Run {
	m.Start(Run{})
	if extra > 0 {
		m.started.Add(-int64(extra))
	}
	m.Identify(&p.slot, &p.text)
	m.Planned(Relay)
	m.Gave()
	return m.Stop(nil, &noLog)
}

func newMeter(r *Recorder, role string) *Meter {
	m := &Meter{}
	m.Init(r, role)
	return m
}

func TestShapesAreBoundedAndTheCostlyStay(t *testing.T) {
	r := NewRecorder(prometheus.NewRegistry(), 0)
	m, costly, cheap := newMeter(r, "ann"), compile(t, "SELECT costly"), compile(t, "SELECT cheap")
	costly.run(m, 1000*time.Hour)
	cheap.run(m, 0)
	for i := range maxShapes + 1000 {
		compile(t, fmt.Sprintf("SELECT c%d, %s", i, strings.Repeat("é", i%2*maxText))).run(m, time.Hour)
	}
	isCheap := func(c Cost) bool { return c.Statement == "SELECT cheap" }
	costs := r.Costs()
	if len(costs) > maxShapes || costs[0].Statement != "SELECT costly" || slices.ContainsFunc(costs, isCheap) {
		t.Errorf("%d shapes are kept, of which the first is %q", len(costs), costs[0].Statement)
	}
	if slices.ContainsFunc(costs, func(c Cost) bool { return len(c.Statement) > maxText+len(" ...") }) {
		t.Error("a text is kept whole")
	}
	if cheap.run(m, 0); !slices.ContainsFunc(r.Costs(), isCheap) {
		t.Error("a cached program is no longer counted once its shape was dropped")
	}
}

func TestRolesThatShareAProgramAreCountedApart(t *testing.T) {
	r := NewRecorder(prometheus.NewRegistry(), 0)
	query, begin := compile(t, "SELECT 1"), compile(t, "BEGIN")
	for _, role := range []string{"ann", "bob", "ann"} {
		query.run(newMeter(r, role), 0)
		begin.run(newMeter(r, role), 0)
	}
	var got []string
	for _, c := range r.Costs() {
		got = append(got, fmt.Sprint(c.Role, ":", c.Statement, ":", c.Calls))
	}
	if slices.Sort(got); !slices.Equal(got, []string{":BEGIN:3", "ann:SELECT ?:2", "bob:SELECT ?:1"}) {
		t.Errorf("got %q", got)
	}
}

func TestAResumedStatementIsOneCall(t *testing.T) {
	r := NewRecorder(prometheus.NewRegistry(), 0)
	m := newMeter(r, "ann")
	suspended := compile(t, "SELECT paged").run(m, time.Hour)
	compile(t, "SELECT other").run(m, 0)
	m.Start(suspended)
	m.Gave()
	m.Stop(nil, &noLog)
	latest, _ := m.Latest()
	if c := r.Costs()[0]; c.Calls != 1 || c.Rows != 2 || c.Plan != Relay || latest != "SELECT paged" {
		t.Errorf("got %+v, and the latest is %q", c, latest)
	}
}

func TestDurationsOfAllClientsMakeOneHistogram(t *testing.T) {
	registry := prometheus.NewRegistry()
	r := NewRecorder(registry, 0)
	for _, took := range []time.Duration{11 * time.Second, 31 * time.Second, time.Hour} {
		compile(t, "SELECT 1").run(newMeter(r, "ann"), took)
	}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, metric := range families[len(families)-1].Metric {
		if h := metric.Histogram; h.GetSampleCount() > 0 {
			got = append(got, fmt.Sprint(metric.Label[0].GetValue(), " ", h.GetSampleCount(), int(h.GetSampleSum()/60)))
			for _, bucket := range h.Bucket[len(h.Bucket)-3:] {
				got = append(got, fmt.Sprint(bucket.GetUpperBound(), bucket.GetCumulativeCount()))
			}
		}
	}
	if !slices.Equal(got, []string{"relay 3 60", "10 0", "30 1", "60 2"}) {
		t.Errorf("got %q", got)
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	m, p := newMeter(NewRecorder(prometheus.NewRegistry(), time.Hour), "ann"), compile(t, "SELECT 1")
	if allocations := testing.AllocsPerRun(100, func() { p.run(m, 0) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkMeter(b *testing.B) {
	r, p := NewRecorder(prometheus.NewRegistry(), time.Hour), compile(b, "SELECT 1")
	b.RunParallel(func(pb *testing.PB) {
		for m := newMeter(r, "ann"); pb.Next(); {
			p.run(m, 0)
		}
	})
}

func TestACachedProgramIsCountedAfreshAfterAReset(t *testing.T) {
	r := NewRecorder(prometheus.NewRegistry(), 0)
	m, kept, gone := newMeter(r, "ann"), compile(t, "SELECT kept"), compile(t, "SELECT gone")
	kept.run(m, 0)
	gone.run(m, 0)
	r.Reset()
	kept.run(m, 0)
	if costs := r.Costs(); len(costs) != 1 || costs[0].Calls != 1 {
		t.Errorf("got %+v", costs)
	}
}
