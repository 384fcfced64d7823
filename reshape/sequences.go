package reshape

import (
	"context"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/reshape/sequence"
)

// A handover gives a sequence to its owner, at a value beyond all that any copy has handed out.
// Each other copy stays locked from when it is read until it is retired, and that commits before
// the owner is used, so no value can repeat. If home then fails to commit, the sweep undoes it.
type handover struct {
	sequence        *definition.Object
	previous, owner string
	from            plan.Location
	best            *sequence.State
	before          []sequence.Saved
}

// planSequences finds each sequence's owner, and has the targets take part that give one up or get one.
func (c *change) planSequences(ctx context.Context) error {
	var ids []definition.ID
	for _, m := range c.plan.Moves {
		ids = append(ids, definition.IDs(m.Objects)...)
	}
	objects, err := c.home.Closure(ctx, ids)
	if err != nil {
		return err
	}
	for _, o := range objects {
		if o.Form != definition.Sequence {
			continue
		}
		m := c.plan.Add(plan.Sequence(o.Qualified()))
		m.To = c.plan.SequenceOwner(o)
		from := m.From()
		h := &handover{sequence: o, previous: from.Owner(), owner: m.To.Owner(), from: from}
		if m.To.Unmapped && h.owner == h.previous {
			continue
		}
		c.handovers = append(c.handovers, h)
		parties := m.To.Targets
		if !from.Unmapped { // an unmapped owner that takes no part has been left behind with its tables
			parties = slices.Concat(parties, from.Targets)
		}
		for _, target := range parties {
			s, err := c.siteFor(ctx, target, o.Schema)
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

// retireOnTargets retires the previous owner's copy, and those that the change has placed or found.
func (c *change) retireOnTargets(ctx context.Context, h *handover) error {
	for _, s := range c.activeSites() {
		var err error
		switch id := h.sequence.ID; {
		case s.Name == h.owner:
		case s.build != nil && s.build.Created(id):
			err = sequence.Retire(ctx, s.Link, id)
		case s.Name == h.previous && (!h.from.Unmapped || s.hasUserOf(h.sequence)), slices.Contains(s.objects, h.sequence):
			err = h.retire(ctx, s.Link)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *participant) hasUserOf(o *definition.Object) bool {
	return slices.ContainsFunc(s.instances, func(inst *instance) bool {
		return inst.authoritative && slices.ContainsFunc(o.Users, func(u definition.User) bool { return u.Table == inst.move.ID() })
	})
}

// read locks a database's copy, and takes its value if that is the furthest yet.
func (h *handover) read(ctx context.Context, l *link.Link) (sequence.State, error) {
	n, err := sequence.Lock(ctx, l, h.sequence.ID)
	if err == nil && (!n.Retired() || l.Name == h.previous) {
		h.advance(n)
	}
	if l.Name != link.Home {
		h.before = append(h.before, sequence.Saved{Target: l.Name, Sequence: h.sequence.ID, Counter: n})
	}
	return n, err
}

// advance takes a state if it is the furthest yet.
func (h *handover) advance(n sequence.State) {
	switch {
	case h.best == nil:
		h.best = &n
	case n.Beyond(*h.best):
		h.best.Last, h.best.Called = n.Last, n.Called
	}
	h.best.Cycles = h.best.Cycles || n.Cycles
}

func (h *handover) retire(ctx context.Context, l *link.Link) error {
	if n, err := h.read(ctx, l); err != nil || n.Retired() {
		return err
	}
	return sequence.Retire(ctx, l, h.sequence.ID)
}

func (h *handover) give(ctx context.Context, l *link.Link) error {
	n, err := h.read(ctx, l)
	if err != nil || h.best == nil || *h.best == n {
		return err
	}
	return h.best.Set(ctx, l, h.sequence.ID)
}

// passAdoptedValues moves a sequence beyond the values in adopted rows, which its copies need not have handed out.
func (c *change) passAdoptedValues(ctx context.Context, h *handover) error {
	for _, user := range h.sequence.Users {
		m := c.byName[user.Table.Qualified()]
		if m == nil || !user.Integer {
			continue
		}
		for _, inst := range m.instances {
			if inst.action != adopt || inst.authoritative {
				continue
			}
			n, err := link.Value[*sequence.State](ctx, inst.site.Link, fmt.Sprintf(`
				SELECT jsonb_build_object('last', last, 'called', true, 'ascends', seqincrement > 0)
				FROM pg_sequence, (SELECT min(%[1]s), max(%[1]s) FROM %[2]s) t (low, high),
					LATERAL (SELECT CASE WHEN seqincrement > 0 THEN high ELSE low END) v (last)
				WHERE seqrelid = $1::regclass AND last BETWEEN seqmin AND seqmax`, quote.Ident(user.Column), user.Table.SQL()), h.sequence.SQL())
			if err != nil {
				return err
			}
			if n != nil {
				h.advance(*n)
			}
		}
	}
	return nil
}
