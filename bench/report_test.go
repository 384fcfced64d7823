package main

import (
	"strings"
	"testing"
)

func TestReportTakesRatiosWithinRounds(t *testing.T) {
	var out strings.Builder
	err := report(&out, []result{
		{"direct", []sample{{throughput: 100}, {throughput: 200}, {throughput: 400}}},
		{"pgshunt", []sample{{throughput: 300, peakMemory: 9}, {throughput: 100, peakMemory: 9}, {throughput: 600, peakMemory: 10}}},
	})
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
