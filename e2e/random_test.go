package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/compare"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/fixtures/sqlgen"
	"github.com/pgshunt/pgshunt/server"
)

var (
	randomSeed     = flag.Uint64("random.seed", 1, "the seed of the first random layout; the others count up from it")
	randomLayouts  = flag.Int("random.layouts", 3, "how many random layouts to try")
	randomQueries  = flag.Int("random.queries", 168, "how many random queries to try on each layout")
	randomWrites   = flag.Int("random.writes", 21, "how many random writes to try on each layout")
	randomPlans    = flag.Bool("random.plans", true, "count the kinds of plan, at the cost of planning each statement twice")
	randomFailures = flag.Int("random.failures", 10, "stop after this many distinct failures")
	randomShrink   = flag.Int("random.shrink", 200, "how many attempts to spend on shrinking each failure")
)

func TestRandomQueries(t *testing.T) {
	t.Parallel()
	// Batches are as long as lets every way have one. A multiple of 4 keeps the repeats of a shape together.
	batch := 4 * min(max(*randomQueries/4/waysPerTrial, 1), 32)
	runRandom(t, workload{generate: (*sqlgen.Schema).Query, count: *randomQueries, batch: batch})
}

func TestRandomWrites(t *testing.T) {
	t.Parallel()
	runRandom(t, workload{generate: (*sqlgen.Schema).Write, count: *randomWrites, batch: 1, tolerates: unsupported})
}

// unsupported reports whether the router declined a write of a kind that its docs say it declines.
func unsupported(r compare.Report) bool {
	return r.Verdict == compare.Refused && regexp.MustCompile(
		`0A000 \((MERGE cannot tell|changing \w+ here could move|.* takes a primary key|rows must be sent to a target that lacks)`).MatchString(r.Detail)
}

// A workload is the statements to try on each layout.
type workload struct {
	generate     func(*sqlgen.Schema, int) sqlgen.Sample
	count, batch int
	tolerates    func(compare.Report) bool // nil tolerates no difference
}

func runRandom(t *testing.T, w workload) {
	results := &tally{counts: map[string]int{}, seen: map[string]bool{}}
	t.Cleanup(func() { t.Log(results) })
	for i := range uint64(*randomLayouts) {
		seed := *randomSeed + i
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			if !results.full() {
				newTrial(t, seed, w, results).run()
			}
		})
	}
}

// A trial runs a workload on one layout.
type trial struct {
	*testing.T
	workload
	seed              uint64
	schema            *sqlgen.Schema
	results           *tally
	reference, router *pgconn.PgConn
	ways              []way
}

// waysPerTrial counts each mode in and out of a transaction, and one mode without pushdown.
const waysPerTrial = 7

// A way is one way to send samples to a router.
type way struct {
	name          string
	pair          *compare.Pair
	router        *pgconn.PgConn // for explaining
	inTransaction bool
}

func newTrial(t *testing.T, seed uint64, w workload, results *tally) *trial {
	const noJIT = `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET jit = off', current_database()); END $$`
	schema := sqlgen.NewSchema(seed)
	reference := routertest.Reference(t, noJIT, sqlgen.Functions, schema.Definitions, "ANALYZE")
	cluster := routertest.Cluster(t, schema.Targets)
	for _, database := range cluster.Databases() {
		pgtest.Must(t, fixtures.Exec(t.Context(), database.URL, noJIT, sqlgen.Functions))
	}
	pgtest.Must(t, fixtures.Exec(t.Context(), cluster.Home.URL, schema.Definitions, "ANALYZE"))
	router := routertest.Ready(t, cluster, server.Config{})
	if err := fixtures.Exec(t.Context(), router.URL, schema.Layout); err != nil {
		t.Fatalf("%v\n%s", err, schema.Layout)
	}
	for _, target := range cluster.Targets {
		pgtest.Must(t, fixtures.Exec(t.Context(), target.URL, "ANALYZE"))
	}
	floor := routertest.Serve(t, cluster, server.Config{NoPushdown: true})

	tr := &trial{
		T: t, workload: w, seed: seed, schema: schema, results: results,
		reference: pgtest.Connect(t, reference), router: router.Connect(t),
	}
	for i, mode := range compare.Modes {
		pair, err := compare.Open(t.Context(), reference, router.URL, mode)
		pgtest.Must(t, err)
		tr.ways = append(tr.ways, way{string(mode), pair, tr.router, false}, way{string(mode) + ", in a transaction", pair, tr.router, true})
		if uint64(i) == seed%uint64(len(compare.Modes)) {
			pair, err = compare.Open(t.Context(), reference, floor.URL, mode)
			pgtest.Must(t, err)
			tr.ways = append(tr.ways, way{string(mode) + ", without pushdown", pair, floor.Connect(t), false})
		}
	}
	return tr
}

// A numbered is a sample and its number within its layout.
type numbered struct {
	sqlgen.Sample
	number int
}

func (tr *trial) run() {
	for start := 0; start < tr.count && !tr.results.full(); start += tr.batch {
		var batch []numbered
		for n := start; n < min(start+tr.batch, tr.count); n++ {
			if sample := tr.generate(tr.schema, n); tr.admit(sample) {
				if *randomPlans {
					tr.countPlan(sample)
				}
				batch = append(batch, numbered{sample, n})
			}
		}
		tr.compareAll(tr.ways[start/tr.batch%len(tr.ways)], batch)
	}
}

// admit reports whether the reference answers a sample, and cheaply.
func (tr *trial) admit(sample sqlgen.Sample) bool {
	tr.results.add("generated")
	rows, err := sample.Screen(tr.Context(), tr.reference)
	pgErr, rejected := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, sqlgen.ErrTooManyRows), rejected && pgErr.Code == "57014":
		tr.results.add("left out: too costly")
	case rejected:
		tr.results.add("left out: rejected by the reference")
	case err != nil:
		tr.Fatal(err)
	case rows == 0:
		tr.results.add("of no rows")
	}
	return err == nil
}

func (tr *trial) countPlan(sample sqlgen.Sample) {
	const floor = "the targets' part could not be written as SQL"
	if tr.router.IsClosed() {
		tr.Fatalf("the router hung up before explaining %s", sample.SQL)
	}
	report, err := tr.explain(tr.router, sample)
	if err != nil {
		tr.results.add("plan: none")
		return
	}
	tr.results.add("plan: " + report.Plan.Kind)
	if reason := report.Plan.Reason; strings.Contains(reason, floor) {
		tr.results.add("plan fell to the floor")
		if testing.Verbose() && tr.results.isNew(signature(reason)) {
			tr.Logf("%s\n%s", reason, tr.show(tr.shrinkFloor(sample, reason)))
		}
	}
}

func (tr *trial) shrinkFloor(sample sqlgen.Sample, reason string) sqlgen.Sample {
	return sample.Shrink(*randomShrink, func(s sqlgen.Sample) bool {
		report, err := tr.explain(tr.router, s)
		return err == nil && signature(report.Plan.Reason) == signature(reason)
	})
}

func (tr *trial) explain(router *pgconn.PgConn, sample sqlgen.Sample) (report explain.Report, err error) {
	result := router.ExecParams(tr.Context(), "EXPLAIN (ROUTING, FORMAT JSON) "+sample.SQL, sample.Params, nil, nil, nil).Read()
	if result.Err != nil {
		return report, result.Err
	}
	err = json.Unmarshal(result.Rows[0][0], &report)
	return report, err
}

// compareAll runs samples on one connection to each side, and starts afresh after each that differs.
func (tr *trial) compareAll(w way, samples []numbered) {
	for len(samples) > 0 && !tr.results.full() {
		report := tr.compare(w, samples...)
		same := len(samples)
		if report.Verdict != compare.Same {
			same = report.Statement.Line
		}
		for range same {
			tr.results.add("verdict: same")
		}
		if same == len(samples) {
			return
		}
		tr.judge(w, samples[same], report)
		samples = samples[same+1:]
	}
}

// compare runs samples as one case, in which a statement's Line is the index of its sample.
func (tr *trial) compare(w way, samples ...numbered) compare.Report {
	var c compare.Case
	for i, sample := range samples {
		for _, step := range sample.Steps(w.inTransaction) {
			step.Line = i
			c.Statements = append(c.Statements, step)
		}
	}
	report, err := w.pair.Run(tr.Context(), c)
	if err != nil {
		tr.Fatal(err)
	}
	return report
}

// judge counts a difference, and shrinks and reports it unless one like it has been.
func (tr *trial) judge(w way, sample numbered, report compare.Report) {
	if tr.tolerates != nil && tr.tolerates(report) {
		tr.results.add("verdict: refused, and tolerated")
		return
	}
	tr.results.add("verdict: " + string(report.Verdict))
	tr.Fail()
	fault := signature(report.Detail)
	if report.Verdict == compare.Refused && !tr.results.isNew(fault) {
		return
	}
	verdict := report.Verdict
	small := sample.Shrink(*randomShrink, func(s sqlgen.Sample) bool {
		if _, err := s.Screen(tr.Context(), tr.reference); err != nil {
			return false
		}
		r := tr.compare(w, numbered{Sample: s})
		fails := r.Verdict == verdict && (verdict == compare.Wrong || signature(r.Detail) == fault)
		if fails {
			report = r
		}
		return fails
	})
	if !tr.results.isNew(signature(small.SQL) + signature(report.Detail)) {
		return
	}
	tr.results.add(distinctFailures)
	plan := "no plan"
	if explained, err := tr.explain(w.router, small); err == nil {
		plan = explained.Format("text")
	}
	tr.Errorf("%s: -random.seed=%d, statement %d (%s)\n%s\n%s\n%s", verdict, tr.seed, sample.number, w.name, tr.show(small), report.Detail, plan)
}

// show returns a sample after the tables that it uses.
func (tr *trial) show(sample sqlgen.Sample) string {
	text := tr.schema.Describe(sample.SQL) + "\n" + sample.SQL + ";"
	if sample.Params != nil {
		text += fmt.Sprintf(" -- params: %q", sample.Params)
	}
	return text
}
