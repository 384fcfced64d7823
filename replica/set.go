package replica

import (
	"context"
	"math/bits"
	"sync/atomic"

	"github.com/pgshunt/pgshunt/mapping"
)

// A replicaSet is a target's primary and its replicas. Any change of those makes a new one.
type replicaSet struct {
	target   *mapping.Target
	entries  []entry
	primary  *primary
	replicas []*replica
	stop     context.CancelFunc

	turn atomic.Uint64
	// fallbacks counts the reads that no replica was ready for.
	fallbacks atomic.Uint64
}

func (f *Fleet) startSet(target *mapping.Target, entries []entry) *replicaSet {
	ctx, stop := context.WithCancel(f.ctx)
	set := &replicaSet{target: target, entries: entries, primary: newPrimary(target), stop: stop}
	f.running.Go(func() { set.primary.run(ctx) })
	for _, e := range entries {
		log := f.log.With().Str("target", target.Name).Str("replica", e.Address).Logger()
		config, err := parseReplica(e.Conninfo)
		if err != nil { // another router has accepted it, so it names a file that this machine lacks
			log.Warn().Err(err).Msg("replica is passed over")
			continue
		}
		r := &replica{target: target.Name, config: config, weight: e.Weight, primary: set.primary, log: log, checked: make(chan struct{})}
		set.replicas = append(set.replicas, r)
		f.running.Go(func() { r.watch(ctx) })
	}
	return set
}

func (set *replicaSet) awaitFirstCheck(ctx context.Context) {
	for _, r := range set.replicas {
		select {
		case <-r.checked:
		case <-ctx.Done():
		}
	}
}

// choose returns a standby that has all that the primary has committed, or nil. It counts the read.
func (set *replicaSet) choose(ctx context.Context, role string) *Standby {
	s := set.caughtUp(ctx, role)
	if s == nil {
		set.fallbacks.Add(1)
	} else {
		s.replica.reads.Add(1)
	}
	return s
}

func (set *replicaSet) caughtUp(ctx context.Context, role string) *Standby {
	s := set.pick(role)
	if s == nil {
		return nil
	}
	want, ok := set.primary.committed(ctx)
	if !ok {
		return nil
	}
	for range set.replicas {
		if s == nil || s.reaches(ctx, want) {
			return s
		}
		s = set.pick(role)
	}
	return nil
}

// pick returns one of the replicas that serve a role, by weight, or nil.
// It steps round a circle by the golden ratio, which follows the weights closely even over a few reads.
func (set *replicaSet) pick(role string) *Standby {
	const golden = 0x9e3779b97f4a7c15
	candidates := make([]*Standby, 0, 8)
	var total uint64
	for _, r := range set.replicas {
		if s := r.serving.Load(); s != nil && !r.refusals.recent(role) {
			candidates = append(candidates, s)
			total += r.weight
		}
	}
	place, _ := bits.Mul64(set.turn.Add(golden), total)
	for _, s := range candidates {
		if place < s.replica.weight {
			return s
		}
		place -= s.replica.weight
	}
	return nil
}
