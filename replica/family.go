package replica

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgshunt/pgshunt/mapping"
)

// A family is a target's primary and its replicas.
type family struct {
	target   *mapping.Target
	entries  []entry
	primary  *gauge[sample]
	replicas []*replica
	looked   []chan struct{} // closed once each replica has been looked at
	stop     context.CancelFunc
	turn     atomic.Uint64
}

func (f *Fleet) startFamily(target *mapping.Target, entries []entry) *family {
	ctx, stop := context.WithCancel(f.ctx)
	s := &sampler{target: target}
	fam := &family{target: target, entries: entries, stop: stop}
	fam.primary = startGauge(ctx, target.Config, s.sample, func() { s.line.close() }, func() bool { return false })
	for _, e := range entries {
		log := f.log.With().Str("target", target.Name).Str("replica", e.Address).Logger()
		config, err := parse(e.Conninfo)
		if err != nil { // another router has accepted it, so it names a file that this machine lacks
			log.Warn().Err(err).Msg("replica is passed over")
			continue
		}
		r, looked := &replica{target: target.Name, config: config, weight: e.Weight, primary: fam.primary, log: log}, make(chan struct{})
		fam.replicas, fam.looked = append(fam.replicas, r), append(fam.looked, looked)
		f.running.Go(func() { r.watch(ctx, sync.OnceFunc(func() { close(looked) })) })
	}
	return fam
}

func (f *family) awaitFirstLook(ctx context.Context) {
	for _, looked := range f.looked {
		select {
		case <-looked:
		case <-ctx.Done():
		}
	}
}

func (f *family) choose(ctx context.Context) *Standby {
	s := f.pick()
	if s == nil {
		return nil
	}
	want, ok := f.decided(ctx)
	for tries := len(f.replicas); ok && s != nil && tries > 0; s, tries = f.pick(), tries-1 {
		if s.keepsUp(ctx, want) {
			return s
		}
	}
	return nil
}

// pick returns one of the replicas that serve, or nil. Steps of the golden ratio follow the weights closely even over a few reads.
func (f *family) pick() (picked *Standby) {
	const golden = 0x9e3779b97f4a7c15
	var total uint64
	for _, r := range f.replicas {
		if r.serving.Load() != nil {
			total += r.weight
		}
	}
	place, _ := bits.Mul64(f.turn.Add(golden), total)
	for _, r := range f.replicas {
		if s := r.serving.Load(); s != nil {
			if picked = s; place < r.weight {
				break
			}
			place -= r.weight
		}
	}
	return picked
}

// decided returns a position past all that has committed, and past the commits that span databases and are now under way.
// A client may have seen one of those elsewhere, or been told of it while the target was down.
func (f *family) decided(ctx context.Context) (position, bool) {
	first, err := f.primary.read(ctx)
	if err != nil || first.Prepared == nil {
		return first.position, err == nil
	}
	for began := time.Now(); time.Since(began) < maxLag; time.Sleep(time.Since(began) / 2) {
		now, err := f.primary.read(ctx)
		if !slices.ContainsFunc(now.Prepared, func(xid uint32) bool { return slices.Contains(first.Prepared, xid) }) {
			return now.position, err == nil
		}
	}
	return position{}, false
}
