package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"text/tabwriter"
)

// report prints a row for each leg, and then the last leg's ratio to each of the others.
func report(out io.Writer, results []result) error {
	subject := results[len(results)-1]
	metrics := slices.Sorted(maps.Keys(subject.samples[0]))
	rows := slices.Clone(results)
	for _, other := range results[:len(results)-1] {
		rows = append(rows, subject.dividedBy(other))
	}

	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, m := range metrics {
		fmt.Fprint(table, "\t", m)
	}
	for _, row := range rows {
		fmt.Fprint(table, "\n  ", row.leg)
		for _, m := range metrics {
			fmt.Fprint(table, "\t", summarize(row.values(m)))
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}

// dividedBy returns the ratios within each round, for the metrics that both results have.
func (r result) dividedBy(other result) result {
	ratios := result{leg: r.leg + " / " + other.leg}
	for round, measured := range r.samples {
		ratio := sample{}
		for m, value := range measured {
			if base, ok := other.samples[round][m]; ok {
				ratio[m] = value / base
			}
		}
		ratios.samples = append(ratios.samples, ratio)
	}
	return ratios
}

func (r result) values(m metric) []float64 {
	var values []float64
	for _, measured := range r.samples {
		if value, ok := measured[m]; ok {
			values = append(values, value)
		}
	}
	return values
}

func summarize(values []float64) string {
	if len(values) == 0 {
		return "-"
	}
	return fmt.Sprintf("%s (%s to %s)", figure(quantile(values, 0.5)), figure(slices.Min(values)), figure(slices.Max(values)))
}

func figure(value float64) string {
	decimals := 2
	if value >= 100 {
		decimals = 0
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// quantile interpolates between the nearest values, of which there must be at least one.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, fraction := math.Modf(q * float64(len(sorted)-1))
	below := int(whole)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + fraction*(sorted[above]-sorted[below])
}
