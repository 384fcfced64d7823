package reshape

import (
	"context"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
)

// bringSequencesHome lets a statement act on the real values of sequences, of which home has only retired copies.
func (r *redefinition) bringSequencesHome(ctx context.Context) error {
	if !r.Counts {
		return nil
	}
	for _, name := range append(slices.Clone(r.Sequences), r.Relations[0].Name) {
		if err := r.pass(ctx, definition.RelationID(name), link.Home); err != nil {
			return err
		}
	}
	return nil
}

// counter returns the database that hands out a sequence's values at this moment.
func (r *redefinition) counter(id definition.ID) string {
	if name, ok := r.counting[id]; ok {
		return name
	}
	return ownerName(location{targets: r.plan.serving(subject{id.Qualified(), mapping.Sequence})})
}

// pass has another database go on counting where a sequence is now, and retires the copy that did.
func (r *redefinition) pass(ctx context.Context, id definition.ID, to string) error {
	from := r.counter(id)
	if from == to {
		return nil
	}
	var links [2]*link.Link
	for i, name := range []string{from, to} {
		if links[i] = r.home.Link; name != link.Home {
			s, err := r.enlist(ctx, name)
			if err != nil {
				return err
			}
			links[i], s.Written = s.Link, true
		}
	}
	n, err := holdSequence(ctx, links[0], id)
	if err != nil {
		return err
	}
	if err := exhaustSequence(ctx, links[0], id); err != nil {
		return err
	}
	r.counting[id] = to
	return n.set(ctx, links[1], id)
}

// settleSequences gives the sites' copies their new parameters, and each sequence to its owner.
func (r *redefinition) settleSequences(ctx context.Context) error {
	var ids []definition.ID
	for id := range r.counting {
		ids = append(ids, id)
	}
	for _, s := range r.activeSites() {
		for _, o := range s.objects {
			if o.Form != definition.Sequence {
				continue
			}
			if err := r.retireCopy(ctx, s, o); err != nil {
				return err
			}
			ids = append(ids, o.ID)
		}
	}
	if err := r.home.Load(ctx, ids); err != nil {
		return err
	}
	for _, id := range ids {
		sequence := r.home.Get(id)
		if sequence == nil { // the statement dropped it
			continue
		}
		owner := r.plan.sequenceOwner(sequence)
		if err := r.pass(ctx, id, ownerName(owner)); err != nil {
			return err
		}
		r.plan.move(subject{id.Qualified(), mapping.Sequence}).to = owner
	}
	return nil
}

// retireCopy keeps a site's copy from counting if it is new, or must be restarted to take new parameters.
func (r *redefinition) retireCopy(ctx context.Context, s *site, sequence *definition.Object) error {
	changed := slices.ContainsFunc(r.shares[s].changes, func(c definition.Change) bool {
		return c.After != nil && c.After.ID == sequence.ID && len(c.Touched(definition.ParametersMember)) > 0
	})
	if !changed && !r.shares[s].alteration.Created(sequence.ID) {
		return nil
	}
	if r.counter(sequence.ID) == s.Name {
		if err := r.pass(ctx, sequence.ID, link.Home); err != nil {
			return err
		}
	}
	if err := s.Write(ctx, sequence.Reset); err != nil {
		return err
	}
	return exhaustSequence(ctx, s.Link, sequence.ID)
}
