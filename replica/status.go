package replica

import "github.com/jackc/pgx/v5/pgconn"

// A TargetStatus is the state of one target's replicas. Its counts start afresh when they change.
type TargetStatus struct {
	Target string
	// Fallbacks counts the reads that were left to the primary because no replica was ready.
	Fallbacks uint64
	Replicas  []Status
}

// A Status is the state of one replica at one moment.
type Status struct {
	// Name is its target's and its address, as in "t1 at db1b:5432".
	Name string
	// Config is that of its Standby, or nil while it is down.
	Config  *pgconn.Config
	Serving bool
	// LagBytes is how much WAL it had yet to replay at the last check that reached both it and the primary.
	LagBytes uint64
	Reads    uint64
}

// Statuses returns the state of the replicas that are being watched.
func (f *Fleet) Statuses() (statuses []TargetStatus) {
	o := f.Offload()
	if o == nil {
		return nil
	}
	for _, set := range o.sets {
		status := TargetStatus{Target: set.target.Name, Fallbacks: set.fallbacks.Load()}
		for _, r := range set.replicas {
			status.Replicas = append(status.Replicas, r.status())
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func (r *replica) status() Status {
	_, address := pgconn.NetworkAddress(r.config.Host, r.config.Port)
	status := Status{
		Name:    r.target + " at " + address,
		Serving: r.serving.Load() != nil, LagBytes: r.lagBytes.Load(), Reads: r.reads.Load(),
	}
	if s := r.connected.Load(); s != nil {
		status.Config = s.Config
	}
	return status
}
