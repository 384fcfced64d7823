package replica

import (
	"context"
	"errors"
	"io"
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
)

func TestCallersShareOnlyAQueryThatBeginsAfterTheirCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		c := newCoalescer[int64]()
		var queries atomic.Int64
		go c.serve(ctx, time.Minute, func(context.Context) (int64, error) {
			defer time.Sleep(time.Second)
			return queries.Add(1), nil
		})
		answers := make(chan int64)
		for range 4 { // the first starts a query, and the others come while that runs
			go func() {
				answer, _ := c.get(ctx)
				answers <- answer
			}()
			synctest.Wait()
		}
		if got := [...]int64{<-answers, <-answers, <-answers, <-answers}; got != [...]int64{1, 2, 2, 2} {
			t.Errorf("the callers got the results of queries %v", got)
		}
		cancel()
		synctest.Wait()
		if _, err := c.get(t.Context()); !errors.Is(err, errStopped) {
			t.Errorf("after the stop, got %v", err)
		}
	})
}

func TestEndOfRecord(t *testing.T) {
	const page, segment = 8 << 10, 16 << 20
	info := serverInfo{PageSize: page, SegmentSize: segment}
	for next, want := range map[uint64]uint64{
		segment + 40:        segment,
		segment + page + 24: segment + page,
		segment + page + 40: segment + page + 40,
		segment + 100:       segment + 100,
	} {
		if got := info.endOfRecord(next); got != want {
			t.Errorf("the record before %d ends at %d, want %d", next, got, want)
		}
	}
}

// servingSet returns a set whose replicas all serve.
func servingSet(weights ...uint64) *replicaSet {
	set := &replicaSet{}
	for _, weight := range weights {
		r := &replica{weight: weight, log: zerolog.Nop()}
		r.serving.Store(&Standby{replica: r})
		set.replicas = append(set.replicas, r)
	}
	return set
}

// wantShares makes 100 picks, and compares their numbers by the replica's weight, or under 0 for none. Each may be off by 2.
func wantShares(t *testing.T, set *replicaSet, role string, want map[uint64]int) {
	t.Helper()
	got := map[uint64]int{}
	for range 100 {
		if s := set.pick(role); s == nil {
			got[0]++
		} else {
			got[s.replica.weight]++
		}
	}
	if !maps.EqualFunc(got, want, func(a, b int) bool { return max(a-b, b-a) <= 2 }) {
		t.Errorf("%s got the shares %v, want %v", role, got, want)
	}
}

func TestPicksFollowTheWeightsOfThoseThatServe(t *testing.T) {
	set := servingSet(1, 3, 6)
	wantShares(t, set, "ann", map[uint64]int{1: 10, 3: 30, 6: 60})
	set.replicas[2].serving.Store(nil)
	wantShares(t, set, "ann", map[uint64]int{1: 25, 3: 75})
	wantShares(t, servingSet(), "ann", map[uint64]int{0: 100})
}

func TestARefusedLoginCostsOtherRolesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := servingSet(1)
		s := set.pick("ann")
		s.Refused("ann", &pgconn.PgError{Code: pgerrcode.InvalidAuthorizationSpecification})
		wantShares(t, set, "ann", map[uint64]int{0: 100})
		wantShares(t, set, "bob", map[uint64]int{1: 100})
		s.Refused("ann", io.EOF)
		wantShares(t, set, "bob", map[uint64]int{0: 100})
		time.Sleep(refusalLasts)
		wantShares(t, set, "ann", map[uint64]int{1: 100})
	})
}

func TestCovers(t *testing.T) {
	named := map[string]bool{"on": true, "off": false}
	for _, byDefault := range []bool{false, true} {
		o := Offload{byDefault: byDefault, applications: named}
		if !o.Covers("on") || o.Covers("off") || o.Covers("other") != byDefault {
			t.Errorf("with the default %t: %t, %t, %t", byDefault, o.Covers("on"), o.Covers("off"), o.Covers("other"))
		}
	}
}
