package main

import (
	"strings"
	"testing"
)

func TestReportTakesRatiosWithinRounds(t *testing.T) {
	var out strings.Builder
	err := report(&out, []outcome{{results: []result{
		{leg: "direct", samples: []sample{{throughput: 100}, {throughput: 200}, {throughput: 400}}},
		{leg: "pgshunt", samples: []sample{{throughput: 300, peakMemory: 9}, {throughput: 100, peakMemory: 9}, {throughput: 600, peakMemory: 10}}},
	}}})
	const want = `
                     peak RSS MB            tps
  direct             -                      200 (100 to 400)
  pgshunt            9.00 (9.00 to 10.00)   300 (100 to 600)
  pgshunt / direct   -                      1.50 (0.50 to 3.00)
`
	if got := "\n" + out.String(); err != nil || got != want {
		t.Errorf("got %v and%s\nwant%s", err, got, want)
	}
}

func TestReportLeavesFailedTasksOutOfTheMean(t *testing.T) {
	took := func(leg string, ms float64) result { return result{leg: leg, samples: []sample{{latency: ms}}} }
	var out strings.Builder
	err := report(&out, []outcome{
		{"Q1", []result{took("direct", 100), took("pgshunt", 800)}},
		{"Q2", []result{took("direct", 400), took("pgshunt", 200)}},
		{"Q3", []result{took("direct", 200), {leg: "pgshunt", err: errWrong}}},
	})
	const want = `
                   direct             pgshunt            pgshunt / direct
  Q1               100 (100 to 100)   800 (800 to 800)   8.00 (8.00 to 8.00)
  Q2               400 (400 to 400)   200 (200 to 200)   0.50 (0.50 to 0.50)
  Q3               200 (200 to 200)   WRONG              -
  right            3 of 3             2 of 3             2 of 3
  geometric mean   200                400                2.00
  worst            400                800                8.00
`
	if got := "\n" + out.String(); err != nil || got != want {
		t.Errorf("got %v and%s\nwant%s", err, got, want)
	}
}

func TestQuantile(t *testing.T) {
	for _, test := range []struct {
		values  []float64
		q, want float64
	}{
		{[]float64{7}, 0.99, 7},
		{[]float64{4, 1, 3, 2}, 0.5, 2.5},
		{[]float64{100, 0}, 0.99, 99},
		{[]float64{3, 1, 2}, 1, 3},
	} {
		if got := quantile(test.values, test.q); got != test.want {
			t.Errorf("quantile(%v, %v) = %v, want %v", test.values, test.q, got, test.want)
		}
	}
}
