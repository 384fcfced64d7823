package executor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/plproxy/stage"
)

// calls returns a chain of nodes, one for each of a stage's calls, with the last call on top and the stage's rows at the bottom.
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
		r.called = append(r.called, next.Databases...)
		switch {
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

// unwrapLoneCall drops the node that finishes at home, for a statement that relayCall would serve.
func (r *reporter) unwrapLoneCall(plan *explain.Node) *explain.Node {
	s := r.exec.loneStage()
	if s == nil {
		return plan
	}
	if _, constant := r.exec.constantArguments(s); !constant || s.Calls[0].ConvertedAtHome() {
		return plan
	}
	call := plan.Inputs[0]
	call.Detail, _, _ = strings.Cut(call.Detail, "into ")
	call.Detail = strings.TrimSpace(call.Detail)
	return call
}
