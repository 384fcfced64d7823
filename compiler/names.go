package compiler

import (
	"slices"
	"strings"
	"sync"

	"github.com/pgshunt/pgshunt/catalog"
)

// maxRemembered bounds the columns and overloads that a glossary holds.
const maxRemembered = 200_000

// A glossary keeps what home has said of names. It is safe for concurrent use.
type glossary struct {
	mu         sync.Mutex
	generation uint64
	entries    map[term]catalog.Entry
	size       int
}

// A term is a name, with all that its meaning depends on. Home's stamp covers the search path, the role and the name's own catalog rows.
type term struct {
	catalog.Key
	stamp               string
	generation, private uint64
}

func (g *glossary) get(t term) (catalog.Entry, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	entry, ok := g.entries[t]
	return entry, ok
}

func (g *glossary) put(t term, entry catalog.Entry) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.entries == nil || t.generation > g.generation || g.size > maxRemembered {
		g.generation, g.entries, g.size = t.generation, map[term]catalog.Entry{}, 0
	}
	if g.entries[t], g.size = entry, g.size+1+len(entry.Overloads); entry.Relation != nil {
		g.size += len(entry.Relation.Columns)
	}
}

// names is the catalog of one compilation. It asks home only what the glossary lacks.
type names struct {
	home     catalog.Catalog
	glossary *glossary
	scope    Scope
	stamps   map[catalog.Key]string
	// implied is the stamp of the names that the text lacks, which come of its tables' defaults. It is empty if it has a view.
	implied string
}

func (c *compilation) newNames(keys []catalog.Key, stamps []string) *names {
	n := &names{home: sessionViews{c.Home}, glossary: c.glossary, scope: c.Scope, stamps: map[catalog.Key]string{}}
	var tables []string
	for i, key := range keys {
		if n.stamps[key] = stamps[i]; key.Kind == catalog.RelationName {
			tables = append(tables, stamps[i])
		}
	}
	if !slices.Contains(tables, "") {
		n.implied = strings.Join(tables, " ")
	}
	return n
}

func (n *names) term(key catalog.Key) term {
	stamp, written := n.stamps[key]
	if !written {
		stamp = n.implied
	}
	return term{key, stamp, n.scope.Generation, n.scope.Private}
}

func (n *names) LookUp(keys []catalog.Key) ([]catalog.Entry, error) {
	entries := make([]catalog.Entry, len(keys))
	var unknown []catalog.Key
	var positions []int
	for i, key := range keys {
		var known bool
		if entries[i], known = n.glossary.get(n.term(key)); !known {
			unknown, positions = append(unknown, key), append(positions, i)
		}
	}
	if unknown == nil {
		return entries, nil
	}
	answers, err := n.home.LookUp(unknown)
	if err != nil {
		return nil, err
	}
	for i, entry := range answers {
		entries[positions[i]] = entry
		if t := n.term(unknown[i]); t.stamp != "" {
			n.glossary.put(t, entry)
		}
	}
	return entries, nil
}
