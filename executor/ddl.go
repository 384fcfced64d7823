package executor

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func (e *execution) utility(u *compiler.Utility) (Rows, error) {
	if !e.st.Program.Effects.Indirect || !e.placed() {
		return e.verbatim(e.choose(u.Choice, mapping.Set{}), false)
	}
	before, err := e.digest(e.session.Layout)
	if err != nil {
		return nil, err
	}
	x, layout := e.Executor, e.session.Layout
	rows, err := finished(e.verbatim(mapping.Home, false))
	if err != nil {
		return nil, err
	}
	if after, err := x.digest(layout); err != nil || bytes.Equal(before, after) {
		return rows, err
	}
	return nil, sqlerr.Unsupported("this statement would change, at home alone, an object that a target has too",
		"Make the change directly at home and on the targets, and then repeat the calls that placed the tables that it affects.")
}

func (e *execution) placed() bool {
	return len(e.session.Layout.Relations)+len(e.session.Layout.Functions) > 0
}

// digest returns a digest of home's definitions of all that the targets have too.
func (x *Executor) digest(layout *mapping.Snapshot) ([]byte, error) {
	placed := struct {
		Relations []mapping.Name `json:"relations"`
		Objects   []string       `json:"objects"`
	}{[]mapping.Name{}, slices.AppendSeq([]string{}, maps.Keys(layout.Objects))}
	for name, relation := range layout.Relations {
		if !relation.Targets().Empty() {
			placed.Relations = append(placed.Relations, name)
		}
	}
	document, _ := json.Marshal(placed) // strings cannot fail
	conn, err := x.session.Conn(mapping.Home)
	if err != nil {
		return nil, err
	}
	return conn.Call("SELECT shunt.placed_digest($1)", document)
}
