package compiler

import (
	"slices"
	"strings"
	"sync"

	"github.com/pgshunt/pgshunt/catalog"
)

// maxRemembered bounds the columns and overloads that a nameCache holds.
const maxRemembered = 200_000

// A nameCache keeps what home has said of names. It is safe for concurrent use.
type nameCache struct {
	mu         sync.Mutex
	generation uint64
	entries    map[nameKey]catalog.Entry
	size       int
}

// A nameKey is a name, with all that its meaning depends on. Home's stamp covers the search path, the role and the name's own catalog rows.
type nameKey struct {
	catalog.Key
	stamp               string
	generation, private uint64
}

func (c *nameCache) get(t nameKey) (catalog.Entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries[t]
	return entry, ok
}

func (c *nameCache) put(t nameKey, entry catalog.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || t.generation > c.generation || c.size > maxRemembered {
		c.generation = t.generation
		c.entries, c.size = map[nameKey]catalog.Entry{}, 0
	}
	c.entries[t] = entry
	c.size += 1 + len(entry.Overloads)
	if entry.Relation != nil {
		c.size += len(entry.Relation.Columns)
	}
}

// cachedCatalog is the catalog of one compilation. It asks home only what the cache lacks.
type cachedCatalog struct {
	home   catalog.Catalog
	cache  *nameCache
	scope  Scope
	stamps map[catalog.Key]string
	// implied is the stamp for names that are not in the text, but in the defaults of its tables. It is made of
	// those tables' stamps, and is empty, so that nothing is cached, if one is a view.
	implied string
}

func (c *compilation) newCachedCatalog(keys []catalog.Key, stamps []string) *cachedCatalog {
	n := &cachedCatalog{home: sessionViews{c.Home}, cache: c.nameCache, scope: c.Scope, stamps: map[catalog.Key]string{}}
	var tables []string
	for i, key := range keys {
		n.stamps[key] = stamps[i]
		if key.Kind == catalog.RelationName {
			tables = append(tables, stamps[i])
		}
	}
	if !slices.Contains(tables, "") {
		n.implied = strings.Join(tables, " ")
	}
	return n
}

func (n *cachedCatalog) key(key catalog.Key) nameKey {
	stamp, written := n.stamps[key]
	if !written {
		stamp = n.implied
	}
	return nameKey{Key: key, stamp: stamp, generation: n.scope.Generation, private: n.scope.Private}
}

func (n *cachedCatalog) LookUp(keys []catalog.Key) ([]catalog.Entry, error) {
	entries := make([]catalog.Entry, len(keys))
	var unknown []catalog.Key
	var positions []int
	for i, key := range keys {
		var known bool
		if entries[i], known = n.cache.get(n.key(key)); !known {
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
		if t := n.key(unknown[i]); t.stamp != "" {
			n.cache.put(t, entry)
		}
	}
	return entries, nil
}
