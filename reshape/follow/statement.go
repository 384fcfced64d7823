package follow

import (
	"slices"

	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/mapping"
)

// A Statement is a client's DDL, with what its names mean.
type Statement struct {
	*ddl.Definition
	*ddl.Resolution
}

// subject returns the placed relation that the statement alters, or nil.
func (s Statement) subject() *ddl.Relation {
	if !s.Alters || !s.Relations[0].Placed {
		return nil
	}
	return &s.Relations[0]
}

// confinedTo returns the names around which lies all that the statement can change, or nil.
func (s Statement) confinedTo() *ddl.Question {
	if s.Reach != ddl.Named || s.Cascade {
		return nil
	}
	return &s.Question
}

// refersFromHome reports whether the statement gives a table at home a foreign key to a placed one.
func (s Statement) refersFromHome() bool {
	return s.Refers && s.subject() == nil && s.Relations[0].Name != (mapping.Name{}) && s.NamesPlaced()
}

// alters reports whether an entry is the placed table that the statement alters, or one of its descendants.
func (s Statement) alters(e *definition.Entry) bool {
	subject := s.subject()
	return subject != nil && e.Keyword == "TABLE" && (e.Qualified() == subject.Table || slices.Contains(s.Reached, e.Qualified()))
}
