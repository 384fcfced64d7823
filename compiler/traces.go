package compiler

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/catalog"
)

// usedName matches a function that code calls, or a table that it writes.
var usedName = regexp.MustCompile(`\b(insert\s+into\s+|update\s+|delete\s+from\s+)?(?:"?(\w+)"?\.)?"?(\w+)"?(\s*\()?`)

// reachedTraces returns the traces of the functions and triggers that a DO block may run.
func (c *compilation) reachedTraces() (traces catalog.Traces) {
	var keys []catalog.Key
	for _, match := range usedName.FindAllStringSubmatch(strings.ToLower(string(c.Shape.Text)), -1) {
		key := catalog.Key{Kind: catalog.FunctionName, Schema: match[2], Name: match[3]}
		if match[1] != "" {
			key.Kind = catalog.RelationName
		}
		if (match[1] != "" || match[4] != "") && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return traces
	}
	entries, err := c.Home.LookUp(keys)
	if err != nil { // it may then do anything
		traces.Signs = catalog.Unnamed(false)
	}
	for _, entry := range entries {
		if entry.Relation != nil {
			traces.Add(catalog.TracesOf(entry.Relation.Code))
		}
		for _, o := range entry.Overloads {
			traces.Add(catalog.TracesOf(o.Source))
		}
	}
	return traces
}
