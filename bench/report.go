package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5/pgconn"
)

// report prints a scenario's table.
func report(out io.Writer, outcomes []outcome) error {
	var rows [][]string
	if outcomes[0].task == "" {
		rows = tableByLeg(outcomes[0].results)
	} else {
		rows = tableByTask(outcomes)
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, indent(strings.Join(row, "\t")))
	}
	return table.Flush()
}

// tableByLeg has a row for each leg, and then the last leg's ratio to each of the others.
func tableByLeg(results []result) [][]string {
	measured := sample{}
	for _, r := range results {
		for _, s := range r.samples {
			maps.Copy(measured, s)
		}
	}
	metrics := slices.Sorted(maps.Keys(measured))
	subject := results[len(results)-1]
	lines := slices.Clone(results)
	for _, other := range results[:len(results)-1] {
		lines = append(lines, subject.dividedBy(other))
	}

	rows := [][]string{{""}}
	for _, m := range metrics {
		rows[0] = append(rows[0], string(m))
	}
	for _, line := range lines {
		row := []string{line.leg}
		for _, m := range metrics {
			row = append(row, line.cell(m))
		}
		rows = append(rows, row)
	}
	return rows
}

// tableByTask has a row for each task, with each leg's latency and then the later legs' ratios to the first.
// It ends with the geometric mean and the worst of each column's medians, over the tasks that have one.
func tableByTask(outcomes []outcome) [][]string {
	rows := [][]string{{""}}
	for _, column := range outcomes[0].columns() {
		rows[0] = append(rows[0], column.leg)
	}
	medians := make([][]float64, len(rows[0])-1)
	for _, o := range outcomes {
		row := []string{o.task}
		for i, column := range o.columns() {
			row = append(row, column.cell(latency))
			if values := column.values(latency); len(values) > 0 {
				medians[i] = append(medians[i], quantile(values, 0.5))
			}
		}
		rows = append(rows, row)
	}

	right, mean, worst := []string{"right"}, []string{"geometric mean"}, []string{"worst"}
	for _, values := range medians {
		right = append(right, fmt.Sprintf("%d of %d", len(values), len(outcomes)))
		if len(values) == 0 {
			mean, worst = append(mean, "-"), append(worst, "-")
			continue
		}
		mean, worst = append(mean, figure(geometricMean(values))), append(worst, figure(slices.Max(values)))
	}
	return append(rows, right, mean, worst)
}

func (o outcome) columns() []result {
	columns := slices.Clone(o.results)
	for _, r := range o.results[1:] {
		columns = append(columns, r.dividedBy(o.results[0]))
	}
	return columns
}

// faultsOf says why each leg failed. An error that several tasks share is given only for the first.
func faultsOf(outcomes []outcome) error {
	var faults []error
	seen := map[string]bool{} // by leg and message
	for _, o := range outcomes {
		for _, r := range o.results {
			if r.err == nil || seen[r.leg+r.err.Error()] {
				continue
			}
			seen[r.leg+r.err.Error()] = true
			faults = append(faults, fmt.Errorf("%s: %w", strings.TrimSpace(o.task+" "+r.leg), r.err))
		}
	}
	return errors.Join(faults...)
}

func (r result) cell(m metric) string {
	_, refused := errors.AsType[*pgconn.PgError](r.err)
	switch {
	case r.err == nil:
		return summarize(r.values(m))
	case errors.Is(r.err, errWrong):
		return "WRONG"
	case errors.Is(r.err, errNoAnswer):
		return "unchecked"
	case errors.Is(r.err, errTooSlow):
		return "too slow"
	case refused:
		return "refused"
	}
	return "failed"
}

func indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  ")
}

// dividedBy returns the ratios within each round, for the metrics that both results have.
func (r result) dividedBy(other result) result {
	ratios := result{leg: r.leg + " / " + other.leg}
	for round := range min(len(r.samples), len(other.samples)) {
		ratio := sample{}
		for m, value := range r.samples[round] {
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

func geometricMean(values []float64) float64 {
	var logs float64
	for _, value := range values {
		logs += math.Log(value)
	}
	return math.Exp(logs / float64(len(values)))
}

// quantile interpolates between the nearest values, of which there must be at least one.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, fraction := math.Modf(q * float64(len(sorted)-1))
	below := int(whole)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + fraction*(sorted[above]-sorted[below])
}
