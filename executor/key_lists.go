package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/wire"
)

// everyTarget stands for the target of a key that all targets must get.
const everyTarget = mapping.Home

// keyListState gives each target only its own keys of the plan's IN lists and ANY arrays.
type keyListState struct {
	// to is the target whose request is being written. For home, lists stay whole.
	to mapping.Database
	// used holds the position of each use of a parameter in the request. arrays holds the lists that are an array parameter.
	used, arrays []int
	lists        []placedList
}

// A placedList holds the target of each key of a list, and if the list is an array that could be read, the keys as written.
type placedList struct {
	places   []mapping.Database
	elements [][]byte
}

// has reports whether a target gets a key. All get the first, since with an empty list "NULL IN (...)" would be false, and not NULL.
func (l placedList) has(i int, db mapping.Database) bool {
	return i == 0 || l.places == nil || l.places[i] == db || l.places[i] == everyTarget
}

// placeLists finds the target of each key in the plan's lists, as far as it can without home. Before that, lists are sent whole.
func (e *execution) placeLists() {
	e.keyLists.lists = make([]placedList, len(e.query.Plan.KeyLists))
	for i, list := range e.query.Plan.KeyLists {
		l, needed := &e.keyLists.lists[i], list.Table.Needed(e)
		add := func(key []byte) {
			place := list.Table.Distribution.Place(key)
			if key == nil || !needed.Has(place) { // the key may be invalid, and some target must report that
				place = everyTarget
			}
			l.places = append(l.places, place)
		}
		if list.Items == nil {
			if array := e.plainArray(list.Values[0]); len(array.keys) > 1 {
				l.elements = array.elements
				for _, key := range array.keys {
					add(key)
				}
			}
			continue
		}
		for _, v := range list.Values {
			var key []byte
			mark := len(e.arena)
			if w, ok := e.rawValueOf(v); ok {
				key, _ = e.encodeKey(v, w)
			}
			add(key)
			e.arena = e.arena[:mark]
		}
	}
}

// A keyArray is the elements of an array, as they are written and as keys. It is zero if the router cannot read them.
type keyArray struct {
	elements, keys [][]byte
	ok             bool
}

// plainArray reads an array without home, once.
func (e *execution) plainArray(v *planner.Value) keyArray {
	array, known := e.keyArrays[v]
	if w, ok := e.rawValueOf(v); ok && !known {
		if e.keyArrays == nil {
			e.keyArrays = map[*planner.Value]keyArray{}
		}
		array = e.readArray(v, w)
		e.keyArrays[v] = array
	}
	return array
}

func (s *keyListState) list(index int) placedList {
	if s.to == mapping.Home || s.lists == nil {
		return placedList{}
	}
	return s.lists[index]
}

// appendShare fills a ShareHole.
func (e *execution) appendShare(dst []byte, index int) []byte {
	list, l := e.query.Plan.KeyLists[index], e.keyLists.list(index)
	switch hole := list.Values[0].Hole; {
	case list.Items != nil:
	case hole.Kind == parser.ParamHole:
		e.keyLists.arrays = append(e.keyLists.arrays, index)
		return e.appendHole(dst, hole)
	case l.elements == nil:
		return e.appendHole(dst, hole)
	default:
		return append(dst, quote.Literal(string(l.textArray(e.keyLists.to)))...)
	}
	for i, v := range list.Values {
		if l.has(i, e.keyLists.to) {
			dst = append(e.appendItem(dst, v), ", "...)
		}
	}
	return dst[:len(dst)-len(", ")]
}

func (e *execution) appendItem(dst []byte, v *planner.Value) []byte {
	if v.Negated {
		dst = append(e.appendHole(append(dst, "(-"...), v.Hole), ')')
	} else {
		dst = e.appendHole(dst, v.Hole)
	}
	if cast := rewrite.CastOf(v); cast != "" {
		dst = append(append(dst, "::"...), cast...)
	}
	return dst
}

func (e *execution) appendHole(dst []byte, hole parser.Hole) []byte {
	if hole.Kind != parser.ParamHole {
		return e.Fill(dst, hole)
	}
	e.keyLists.used = append(e.keyLists.used, hole.Index)
	return hole.Append(dst)
}

// shareArrays cuts down the arrays among a request's parameters, if nothing but their lists use them.
func (e *execution) shareArrays() {
	used := e.keyLists.used
	for _, index := range e.keyLists.arrays {
		param := e.query.Plan.KeyLists[index].Values[0].Hole.Index
		l, first := e.keyLists.list(index), slices.Index(used, param)
		switch {
		case l.elements == nil || slices.Contains(used[first+1:], param):
		case e.params[param].Format == wire.Text:
			e.params[param].Value = l.textArray(e.keyLists.to)
		default:
			element, _, _ := datum.Elements(e.params[param].Value)
			e.params[param].Value = l.binaryArray(element, e.keyLists.to)
		}
	}
}

func (l placedList) textArray(db mapping.Database) []byte {
	array := []byte{'{'}
	for i, element := range l.elements {
		if i == 0 {
			array = remote.AppendElement(array, element, nil)
		} else if l.has(i, db) {
			array = remote.AppendElement(append(array, ','), element, nil)
		}
	}
	return append(array, '}')
}

func (l placedList) binaryArray(element uint32, db mapping.Database) []byte {
	var array wire.Array
	for i, value := range l.elements {
		if l.has(i, db) {
			array.Add(value)
		}
	}
	return array.Bytes(element)
}
