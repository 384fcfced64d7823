package stats

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	ms = time.Millisecond
	// stripes is how many copies a counter has. Clients are dealt among them, so that those that run at once seldom share one.
	stripes = 8
)

var bounds = [...]time.Duration{
	ms / 10, ms / 4, ms / 2, ms, 5 * ms / 2, 5 * ms, 10 * ms, 25 * ms, 50 * ms, 100 * ms, 250 * ms, 500 * ms,
	1000 * ms, 2500 * ms, 5000 * ms, 10000 * ms, 30000 * ms, 60000 * ms,
}

var durationsDesc = prometheus.NewDesc("pgshunt_statement_duration_seconds",
	"How long statements took, by the kind of their plan.", []string{"plan"}, nil)

// durations is a histogram for each plan. The library's own would have all cores write to the same memory.
type durations [stripes][plans]histogram

type histogram struct {
	sum     atomic.Int64
	buckets [len(bounds) + 1]atomic.Uint64
}

func (h *histogram) observe(took time.Duration) {
	i := 0
	for i < len(bounds) && took > bounds[i] {
		i++
	}
	h.buckets[i].Add(1)
	h.sum.Add(int64(took))
}

func (d *durations) collect(out chan<- prometheus.Metric) {
	for plan := range plans {
		var (
			count      uint64
			sum        float64
			cumulative = map[float64]uint64{}
		)
		for i := range len(bounds) + 1 {
			for stripe := range d {
				count += d[stripe][plan].buckets[i].Load()
			}
			if i < len(bounds) {
				cumulative[bounds[i].Seconds()] = count
			}
		}
		for stripe := range d {
			sum += time.Duration(d[stripe][plan].sum.Load()).Seconds()
		}
		out <- prometheus.MustNewConstHistogram(durationsDesc, count, sum, cumulative, plan.String())
	}
}
