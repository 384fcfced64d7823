// Bench measures the router against PostgreSQL itself, PgBouncer and postgres_fdw, on servers of its own.
//
// A scenario is one kind of work, and its legs are the ways to serve it. Each round runs every leg
// once, so that the machine's changing speed hits them alike, and ratios are taken within a round.
// A leg that fails is reported and the rest go on; the exit status is then 1.
// To add a scenario, add an entry to scenarios.go.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/pgshunt/pgshunt/fixtures/tpch"
)

type options struct {
	router, chart string
	only, skip    *regexp.Regexp
	queries       []string // TPC-H's, by number; none means all
	scale         float64
	limit         time.Duration
	rounds        int
	seconds       int
	poolSize      int
	list, keep    bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, parseFlags())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() options {
	opts := options{only: regexp.MustCompile(""), skip: regexp.MustCompile("^$")}
	flag.StringVar(&opts.router, "pgshunt", "bin/pgshunt", "`path` of the router to measure")
	flag.TextVar(opts.only, "run", opts.only, "run only the SCENARIO/LEG names that match this `regexp`")
	flag.TextVar(opts.skip, "skip", opts.skip, "leave out the SCENARIO/LEG names that match this `regexp`")
	flag.Func("queries", "run only the TPC-H queries with these `numbers`, such as 3,17", func(list string) error {
		opts.queries = strings.Split(list, ",")
		return nil
	})
	flag.Float64Var(&opts.scale, "scale", 0.1, "TPC-H's scale factor")
	flag.DurationVar(&opts.limit, "limit", 30*time.Second, "give up on a query whose answer is checked after this long")
	flag.IntVar(&opts.rounds, "rounds", 5, "runs of each leg")
	flag.IntVar(&opts.seconds, "seconds", 5, "length of a pgbench run")
	flag.IntVar(&opts.poolSize, "pool-size", 20, "connections per database, for the router and PgBouncer alike")
	flag.StringVar(&opts.chart, "chart", "", "draw the ratios that have goals in this SVG `file`")
	flag.BoolVar(&opts.list, "list", false, "print the names and run nothing")
	flag.BoolVar(&opts.keep, "keep", false, "measure nothing: set up, print the URLs, and serve until interrupted")
	flag.Parse()
	return opts
}

func run(ctx context.Context, opts options) (err error) {
	all, err := scenarios(opts)
	if err != nil {
		return err
	}
	chosen := choose(all, opts.only, opts.skip)
	switch {
	case min(opts.rounds, opts.seconds, opts.poolSize) < 1 || opts.limit <= 0:
		return errors.New("-rounds, -seconds, -pool-size and -limit must be positive")
	case opts.scale < tpch.SmallestScale:
		return fmt.Errorf("-scale must be at least %v", tpch.SmallestScale)
	case len(chosen) == 0:
		return errors.New("-run and -skip leave nothing; -list prints the names")
	case opts.list:
		for _, s := range chosen {
			for _, l := range s.legs {
				fmt.Println(s.nameOf(l))
			}
		}
		return nil
	}

	rigs := map[walMode]*rig{}
	for _, wal := range []walMode{volatile, durable, decodable, replicated} {
		rigs[wal] = newRig(opts, wal)
		defer func() { err = errors.Join(err, rigs[wal].close()) }()
	}
	if opts.keep {
		return keep(ctx, chosen, rigs)
	}
	return measureAll(ctx, chosen, rigs, opts)
}

func measureAll(ctx context.Context, chosen []scenario, rigs map[walMode]*rig, opts options) error {
	fmt.Printf("%s/%s, %d CPUs, pools of %d, %d rounds of %d s. Figures are median (least to most).\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), opts.poolSize, opts.rounds, opts.seconds)
	var failed []string
	var verdicts []verdict
	for _, s := range chosen {
		fmt.Printf("\n%s: %s\n", s.name, s.title)
		r := rigs[s.wal]
		outcomes := s.measure(ctx, r, opts.rounds, opts.seconds)
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := report(os.Stdout, outcomes); err != nil {
			return err
		}
		if v, ok := s.goal.judge(s.name, outcomes[0].results); ok {
			fmt.Println(indent(v.String()))
			verdicts = append(verdicts, v)
		}
		// The next scenario gets new peers, so that their memory reflects its work alone.
		if faults := errors.Join(faultsOf(outcomes), r.stopPeers()); faults != nil {
			fmt.Println(indent(faults.Error()))
			failed = append(failed, s.name)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("a leg failed in %s", strings.Join(failed, ", "))
	}
	if opts.chart == "" {
		return nil
	}
	var svg bytes.Buffer
	return errors.Join(chart(&svg, verdicts), os.WriteFile(opts.chart, svg.Bytes(), 0o644))
}

// keep serves the scenarios' data until ctx ends.
func keep(ctx context.Context, chosen []scenario, rigs map[walMode]*rig) error {
	const line = "  %-14s %s\n"
	for _, s := range chosen {
		fmt.Printf("%s: %s\n", s.name, s.title)
		r := rigs[s.wal]
		for _, l := range s.legs {
			e, err := l.open(r, ctx, s.data)
			if err != nil {
				return fmt.Errorf("preparing %s: %w", s.nameOf(l), err)
			}
			fmt.Printf(line, l.name, strings.Join(e.urls, " "))
		}
		if r.cluster != nil {
			for _, db := range r.cluster.Databases() {
				fmt.Printf(line, db.Name, db.URL)
			}
		}
	}
	fmt.Println("Ctrl-C removes it all.")
	<-ctx.Done()
	return nil
}
