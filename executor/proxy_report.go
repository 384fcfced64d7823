package executor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/plproxy/stage"
)

// calls returns the node for a stage's last call, which has the others, and at last the stage's own rows, as its input.
func (r *reporter) calls(s *stage.Stage, rows *explain.Node) *explain.Node {
	caller, end := r.exec.beginCalls()
	defer end()
	node, into := rows, rows.Detail
	if _, constant := r.exec.constantArguments(s); constant {
		node = nil
	}
	rows.Detail = "into the calls' arguments"
	for _, call := range s.Calls {
		args, constant := r.exec.constantsOf(call)
		if !constant {
			args = nil
		}
		route, err := caller.Predict(call.Function, args)
		if r.exec.err == nil {
			r.exec.err = err
		}
		next := &explain.Node{Kind: "call", Databases: []string{}, Reason: call.Name + " runs " + placeOf(call.Function), SQL: call.Remote}
		for _, p := range route.Partitions {
			next.Databases = append(next.Databases, p.Name)
		}
		slices.Sort(next.Databases)
		switch r.called = append(r.called, next.Databases...); {
		case route.Partitions == nil:
			next.Detail = "what each call chooses"
		case !route.Exact:
			next.Detail = "(those that each call chooses)"
		}
		if node != nil {
			next.Inputs = []*explain.Node{node}
		}
		node = next
	}
	if node.Detail != "" {
		into = " " + into
	}
	node.Detail += into
	return node
}

// placeOf words where a function's body has it run. A connection string may hold a password, and is left out.
func placeOf(f *plproxy.Function) string {
	place := fmt.Sprintf("cluster %q", f.Place.Constant)
	switch {
	case f.Connects && f.Place.Query == nil:
		return "where it connects"
	case f.Connects:
		return "where " + f.Written(f.Place.Query) + " says"
	case f.Place.Query != nil:
		place = "cluster " + f.Written(f.Place.Query)
	}
	if f.Split != nil {
		place += ", with its arrays split"
	}
	switch f.Run {
	case plproxy.RunAll:
		return "on all of " + place
	case plproxy.RunNumber:
		return fmt.Sprintf("on partition %d of %s", f.Number, place)
	case plproxy.RunHash:
		return fmt.Sprintf("on %s of %s", f.Written(f.Hash), place)
	default:
		return "on any one of " + place
	}
}

// unwrapLoneCall returns the plan of a statement that is one call with constant arguments, which has nothing to finish.
func (r *reporter) unwrapLoneCall(plan *explain.Node) *explain.Node {
	steps := r.exec.query.Script.Steps
	if len(steps) != 1 || steps[0].Stage == nil || steps[0].Stage.Outputs == nil {
		return plan
	}
	if _, constant := r.exec.constantArguments(steps[0].Stage); !constant || steps[0].Stage.Calls[0].ConvertedAtHome() {
		return plan
	}
	call := plan.Inputs[0]
	call.Detail, _, _ = strings.Cut(call.Detail, "into ")
	call.Detail = strings.TrimSpace(call.Detail)
	return call
}
