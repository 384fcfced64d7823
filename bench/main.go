// Bench measures the router against PostgreSQL itself and PgBouncer, on servers of its own.
//
// A scenario is one kind of work, and its legs are the ways to serve it. Each round runs every leg
// once, so that the machine's changing speed hits them alike, and ratios are taken within a round.
// To add a scenario, add an entry to scenarios.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"
)

type options struct {
	router   string
	filter   *regexp.Regexp
	rounds   int
	seconds  int
	poolSize int
	list     bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseFlags())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() options {
	opts := options{filter: regexp.MustCompile("")}
	flag.StringVar(&opts.router, "pgshunt", "bin/pgshunt", "`path` of the router to measure")
	flag.TextVar(opts.filter, "run", opts.filter, "run only the SCENARIO/LEG names that match this `regexp`")
	flag.IntVar(&opts.rounds, "rounds", 5, "runs of each leg")
	flag.IntVar(&opts.seconds, "seconds", 5, "length of a pgbench run")
	flag.IntVar(&opts.poolSize, "pool-size", 20, "connections per database, for the router and PgBouncer alike")
	flag.BoolVar(&opts.list, "list", false, "print the names and run nothing")
	flag.Parse()
	return opts
}

func run(ctx context.Context, opts options) (err error) {
	chosen := choose(scenarios, opts.filter)
	switch {
	case min(opts.rounds, opts.seconds, opts.poolSize) < 1:
		return errors.New("-rounds, -seconds and -pool-size must be at least 1")
	case len(chosen) == 0:
		return fmt.Errorf("nothing matches %q; -list prints the names", opts.filter)
	case opts.list:
		for _, s := range chosen {
			for _, l := range s.legs {
				fmt.Println(s.nameOf(l))
			}
		}
		return nil
	}

	fmt.Printf("%s/%s, %d CPUs, pools of %d, %d rounds of %d s. Figures are median (least to most).\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), opts.poolSize, opts.rounds, opts.seconds)
	r := newRig(opts.router, opts.poolSize)
	defer func() { err = errors.Join(err, r.close()) }()
	for _, s := range chosen {
		fmt.Printf("\n%s: %s\n", s.name, s.title)
		results, err := s.measure(ctx, r, opts.rounds, opts.seconds)
		if err != nil {
			return err
		}
		if err := report(os.Stdout, results); err != nil {
			return err
		}
	}
	return nil
}
