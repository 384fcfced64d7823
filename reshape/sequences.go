package reshape

import (
	"context"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// A counter is the state of one database's copy of a sequence.
type counter struct {
	Last    int64
	Called  bool
	Limit   int64
	Step    int64
	Ascends bool
	Cycles  bool
}

// retired reports whether nextval fails on the copy, as it must where the sequence is not owned.
func (n counter) retired() bool { return n.Called && n.Last == n.Limit && !n.Cycles }

// beyond reports whether n has handed out a value that m has not.
func (n counter) beyond(m counter) bool {
	if n.Last == m.Last {
		return n.Called && !m.Called
	}
	return n.Last > m.Last == m.Ascends
}

// holdSequence reads a database's copy, and locks it until the transaction ends.
func holdSequence(ctx context.Context, l *link.Link, id definition.ID) (counter, error) {
	return link.Value[counter](ctx, l, "SELECT shunt.hold_sequence($1)", id.SQL())
}

func exhaustSequence(ctx context.Context, l *link.Link, id definition.ID) error {
	return l.Exec(ctx, "SELECT shunt.exhaust_sequence($1)", id.SQL())
}

func (n counter) set(ctx context.Context, l *link.Link, id definition.ID) error {
	return l.Exec(ctx, "SELECT shunt.set_sequence($1, $2, $3, $4)", id.SQL(), query.JSON(n.Last), query.JSON(n.Called), query.JSON(n.Cycles))
}

// A handover gives a sequence to its owner, at a value beyond all that any copy has handed out.
// Each other copy stays locked from when it is read until it is retired, and that commits before
// the owner is used, so no value can repeat. If home then fails to commit, the sweep undoes it.
type handover struct {
	sequence        *definition.Object
	previous, owner string
	from            location
	best            *counter
	before          []sequenceCopy
}

// A sequenceCopy is a target's, as it was before a change.
type sequenceCopy struct {
	Target   string        `json:"target"`
	Sequence definition.ID `json:"sequence"`
	Counter  counter       `json:"counter"`
}

// planSequences finds each sequence's owner, and has the targets take part that give one up or get one.
func (c *change) planSequences(ctx context.Context) error {
	var ids []definition.ID
	for _, m := range c.plan.moves {
		ids = append(ids, definition.IDs(m.objects)...)
	}
	objects, err := c.home.Closure(ctx, ids)
	if err != nil {
		return err
	}
	for _, sequence := range objects {
		if sequence.Form != definition.Sequence {
			continue
		}
		m := c.plan.move(subject{sequence.Qualified(), mapping.Sequence})
		m.to = c.plan.sequenceOwner(sequence)
		from := locationOf(&m.before)
		h := &handover{sequence: sequence, previous: ownerName(from), owner: ownerName(m.to), from: from}
		if m.to.unmapped && h.owner == h.previous {
			continue
		}
		c.handovers = append(c.handovers, h)
		parties := m.to.targets
		if !from.unmapped { // an unmapped owner that takes no part has been left behind with its tables
			parties = slices.Concat(parties, from.targets)
		}
		for _, target := range parties {
			s, err := c.siteFor(ctx, target, sequence.Schema)
			if err != nil {
				return err
			}
			s.active = true
		}
	}
	return nil
}

func (c *change) handOverSequences(ctx context.Context) error {
	for _, h := range c.handovers {
		if err := c.handOver(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) handOver(ctx context.Context, h *handover) (err error) {
	if err := c.retireOnTargets(ctx, h); err != nil {
		return err
	}
	if h.owner == link.Home {
		err = c.passAdoptedValues(ctx, h)
	} else {
		err = h.retire(ctx, c.home.Link)
	}
	if err != nil || h.best == nil {
		return err
	}
	return h.give(ctx, c.link(h.owner))
}

func ownerName(at location) string {
	if at.targets == nil {
		return link.Home
	}
	return at.targets[0]
}

// retireOnTargets retires the previous owner's copy, and those that the change has placed or found.
func (c *change) retireOnTargets(ctx context.Context, h *handover) error {
	for _, s := range c.activeSites() {
		var err error
		switch id := h.sequence.ID; {
		case s.Name == h.owner:
		case s.build != nil && s.build.Created(id):
			err = exhaustSequence(ctx, s.Link, id)
		case s.Name == h.previous && (!h.from.unmapped || s.hasUserOf(h.sequence)), slices.Contains(s.objects, h.sequence):
			err = h.retire(ctx, s.Link)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *site) hasUserOf(sequence *definition.Object) bool {
	return slices.ContainsFunc(s.replicas, func(r *replica) bool {
		return r.authoritative && slices.ContainsFunc(sequence.Users, func(u definition.User) bool { return u.Table == r.move.id() })
	})
}

// read locks a database's copy, and takes its value if that is the furthest yet.
func (h *handover) read(ctx context.Context, l *link.Link) (counter, error) {
	n, err := holdSequence(ctx, l, h.sequence.ID)
	if err == nil && (!n.retired() || l.Name == h.previous) {
		h.pass(n)
	}
	if l.Name != link.Home {
		h.before = append(h.before, sequenceCopy{l.Name, h.sequence.ID, n})
	}
	return n, err
}

func (h *handover) pass(n counter) {
	switch {
	case h.best == nil:
		h.best = &n
	case n.beyond(*h.best):
		h.best.Last, h.best.Called = n.Last, n.Called
	}
	h.best.Cycles = h.best.Cycles || n.Cycles
}

func (h *handover) retire(ctx context.Context, l *link.Link) error {
	if n, err := h.read(ctx, l); err != nil || n.retired() {
		return err
	}
	return exhaustSequence(ctx, l, h.sequence.ID)
}

func (h *handover) give(ctx context.Context, l *link.Link) error {
	n, err := h.read(ctx, l)
	if err != nil || h.best == nil || *h.best == n {
		return err
	}
	return h.best.set(ctx, l, h.sequence.ID)
}

// passAdoptedValues moves a sequence beyond the values in adopted rows, which its copies need not have handed out.
func (c *change) passAdoptedValues(ctx context.Context, h *handover) error {
	for _, user := range h.sequence.Users {
		m := c.plan.bySubject[subject{user.Table.Qualified(), mapping.Table}]
		if m == nil || !user.Integer {
			continue
		}
		for _, r := range m.replicas {
			if r.role != adopt || r.authoritative {
				continue
			}
			n, err := link.Value[*counter](ctx, r.site.Link, fmt.Sprintf(`
				SELECT jsonb_build_object('last', last, 'called', true, 'ascends', seqincrement > 0)
				FROM pg_sequence, (SELECT min(%[1]s), max(%[1]s) FROM %[2]s) t (low, high),
					LATERAL (SELECT CASE WHEN seqincrement > 0 THEN high ELSE low END) v (last)
				WHERE seqrelid = $1::regclass AND last BETWEEN seqmin AND seqmax`, quote.Ident(user.Column), user.Table.SQL()), h.sequence.SQL())
			if err != nil {
				return err
			}
			if n != nil {
				h.pass(*n)
			}
		}
	}
	return nil
}

// restore undoes a handover that has not taken effect, or may not even have committed here.
func (was sequenceCopy) restore(ctx context.Context, l *link.Link) error {
	if present, err := link.Value[bool](ctx, l, "SELECT to_jsonb(to_regclass($1) IS NOT NULL)", was.Sequence.SQL()); !present {
		return err
	}
	now, err := holdSequence(ctx, l, was.Sequence)
	if err != nil || now.retired() == was.Counter.retired() {
		return err
	}
	return was.Counter.set(ctx, l, was.Sequence)
}
