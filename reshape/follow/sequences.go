package follow

import (
	"context"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/reshape/sequence"
)

// bringSequencesHome lets a statement act on the real values of sequences, of which home has only retired copies.
func (f *follower) bringSequencesHome(ctx context.Context) error {
	if !f.Counts {
		return nil
	}
	for _, name := range append(slices.Clone(f.Sequences), f.Relations[0].Name) {
		if err := f.passSequence(ctx, definition.RelationID(name), link.Home); err != nil {
			return err
		}
	}
	return nil
}

// counter returns the database that hands out a sequence's values at this moment.
func (f *follower) counter(id definition.ID) string {
	if name, ok := f.counting[id]; ok {
		return name
	}
	return plan.Location{Targets: f.plan.Serving(plan.Sequence(id.Qualified()))}.Owner()
}

// passSequence has another database go on counting where a sequence is now, and retires the copy that did.
func (f *follower) passSequence(ctx context.Context, id definition.ID, to string) error {
	from := f.counter(id)
	if from == to {
		return nil
	}
	source, err := f.writeTo(ctx, from)
	if err != nil {
		return err
	}
	destination, err := f.writeTo(ctx, to)
	if err != nil {
		return err
	}
	n, err := sequence.Lock(ctx, source, id)
	if err != nil {
		return err
	}
	if err := sequence.Retire(ctx, source, id); err != nil {
		return err
	}
	f.counting[id] = to
	return n.Set(ctx, destination, id)
}

// writeTo returns the connection to a database, which then counts as written.
func (f *follower) writeTo(ctx context.Context, database string) (*link.Link, error) {
	if database == link.Home {
		return f.home.Link, nil
	}
	s, err := f.enlist(ctx, database)
	if err != nil {
		return nil, err
	}
	s.Written = true
	return s.Link, nil
}

// settleSequences gives the sites' copies their new parameters, and each sequence to its owner.
func (f *follower) settleSequences(ctx context.Context) error {
	var ids []definition.ID
	for id := range f.counting {
		ids = append(ids, id)
	}
	for _, s := range f.activeSites() {
		for _, o := range s.objects {
			if o.Form != definition.Sequence {
				continue
			}
			if err := f.retireCopy(ctx, s, o); err != nil {
				return err
			}
			ids = append(ids, o.ID)
		}
	}
	if err := f.home.Load(ctx, ids); err != nil {
		return err
	}
	for _, id := range ids {
		object := f.home.Get(id)
		if object == nil { // the statement dropped it
			continue
		}
		owner := f.plan.SequenceOwner(object)
		if err := f.passSequence(ctx, id, owner.Owner()); err != nil {
			return err
		}
		f.plan.Add(plan.Sequence(id.Qualified())).To = owner
	}
	return nil
}

// retireCopy keeps a site's copy from counting if it is new, or must be restarted to take new parameters.
func (f *follower) retireCopy(ctx context.Context, s *participant, object *definition.Object) error {
	changed := slices.ContainsFunc(s.changes, func(c definition.Change) bool {
		return c.After != nil && c.After.ID == object.ID && len(c.Touched(definition.ParametersMember)) > 0
	})
	if !changed && !s.alteration.Created(object.ID) {
		return nil
	}
	if f.counter(object.ID) == s.Name {
		if err := f.passSequence(ctx, object.ID, link.Home); err != nil {
			return err
		}
	}
	if err := s.Write(ctx, object.Reset); err != nil {
		return err
	}
	return sequence.Retire(ctx, s.Link, object.ID)
}
