package definition

import (
	"context"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/definition/body"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// A Catalog reads the definitions in one database, and remembers them until told to forget.
type Catalog struct {
	*link.Link
	// Written is set once Write has changed the database.
	Written bool
	objects map[ID]*Object // nil for one that is known to be absent
}

// NewCatalog returns a catalog that has read nothing yet.
func NewCatalog(l *link.Link) *Catalog { return &Catalog{Link: l, objects: map[ID]*Object{}} }

// Get returns an object that has been loaded, or nil if the database lacks it.
func (c *Catalog) Get(id ID) *Object { return c.objects[id] }

// Forget drops all that has been loaded.
func (c *Catalog) Forget() { clear(c.objects) }

// Write runs statements that change the database, if there are any.
func (c *Catalog) Write(ctx context.Context, script ...string) error {
	c.Written = c.Written || len(script) > 0
	return c.Script(ctx, strings.Join(script, ";\n"))
}

// Expression returns a function that stands for an expression, to tell what that touches.
func (c *Catalog) Expression(ctx context.Context, sql string) (*Object, error) {
	function := &Object{Language: "sql", Create: "SELECT " + sql}
	return function, c.readBody(ctx, function)
}

// Reload reads objects whether or not they have been loaded.
func (c *Catalog) Reload(ctx context.Context, ids []ID) error {
	for _, id := range ids {
		delete(c.objects, id)
	}
	return c.Load(ctx, ids)
}

// Load reads those of the objects that have not been loaded.
func (c *Catalog) Load(ctx context.Context, ids []ID) error {
	var unread []ID
	for _, id := range ids {
		if _, known := c.objects[id]; !known {
			c.objects[id] = nil
			unread = append(unread, id)
		}
	}
	if unread == nil {
		return nil
	}
	objects, err := link.Value[[]*Object](ctx, c.Link,
		"SELECT jsonb_agg(shunt.describe(id) ORDER BY n) FROM jsonb_array_elements($1) WITH ORDINALITY e (id, n)", query.JSON(unread))
	if err != nil {
		for _, id := range unread {
			delete(c.objects, id) // they are not known to be absent
		}
		return err
	}
	for i, o := range objects {
		if o == nil {
			continue
		}
		o.ID, c.objects[unread[i]] = unread[i], o
		if o.Kind == Function {
			if err := c.readBody(ctx, o); err != nil {
				return err
			}
		}
	}
	return nil
}

// A search is for all that a name may mean. An empty path stands for every schema.
type search struct {
	Kind   Kind   `json:"kind"`
	Path   string `json:"path"`
	Name   string `json:"name"`
	writes bool
}

func (c *Catalog) search(ctx context.Context, searches []search) ([][]ID, error) {
	if searches == nil {
		return nil, nil
	}
	return link.Value[[][]ID](ctx, c.Link, `
		SELECT jsonb_agg(shunt.find_objects(s ->> 'kind', s ->> 'path', s ->> 'name') ORDER BY n)
		FROM jsonb_array_elements($1) WITH ORDINALITY e (s, n)`, query.JSON(searches))
}

// Find returns the relations and functions with a name, or all of a schema's for mapping.WholeSchema.
func (c *Catalog) Find(ctx context.Context, name mapping.Name) ([]ID, error) {
	path := quote.Ident(name.Schema)
	found, err := c.search(ctx, []search{{Kind: Relation, Path: path, Name: name.Object}, {Kind: Function, Path: path, Name: name.Object}})
	return slices.DeleteFunc(slices.Concat(found...), func(id ID) bool { return id.Kind == Extension }), err
}

func (c *Catalog) readBody(ctx context.Context, function *Object) error {
	function.Body = body.Read(function.Language, function.Create, function.Source)
	var searches []search
	look := func(kind Kind, names []mapping.Name, writes bool) {
		for _, name := range names {
			path := function.Path
			if name.Schema != "" {
				path = quote.Ident(name.Schema)
			}
			searches = append(searches, search{kind, path, name.Object, writes})
		}
	}
	look(Relation, function.Body.Writes, true)
	look(Relation, function.Body.Reads, false)
	look(Function, function.Body.Calls, false)
	look(Type, function.Body.Types, false)
	found, err := c.search(ctx, searches)
	for i, ids := range found {
		for _, id := range ids {
			function.Touches = append(function.Touches, Touch{id, searches[i].writes})
		}
	}
	return err
}

// Closure returns the roots and all that they use, in an order in which they can be created.
// Other tables and views are loaded but left out: they are placed in their own right or not at all.
func (c *Catalog) Closure(ctx context.Context, roots []ID) ([]*Object, error) {
	isRoot := make(map[ID]bool, len(roots))
	for _, id := range roots {
		isRoot[id] = true
	}
	var members []*Object
	unordered := map[ID]bool{}
	for next := roots; len(next) > 0; {
		if err := c.Load(ctx, next); err != nil {
			return nil, err
		}
		level := next
		next = nil
		for _, id := range level {
			o := c.Get(id)
			if o == nil || unordered[id] || id.Kind == Relation && o.Form != Sequence && !isRoot[id] {
				continue
			}
			members, unordered[id] = append(members, o), true
			next = append(append(next, o.Uses()...), id.schema()...)
		}
	}

	ordered := make([]*Object, 0, len(members))
	var visit func(id ID)
	visit = func(id ID) {
		if !unordered[id] {
			return
		}
		delete(unordered, id)
		o := c.Get(id)
		for _, need := range slices.Concat(id.schema(), o.Needs) {
			visit(need)
		}
		ordered = append(ordered, o)
	}
	for _, o := range members {
		visit(o.ID)
	}
	return ordered, nil
}

// schema returns the ID of the schema that holds the object, if one does.
func (id ID) schema() []ID {
	if id.Kind == Schema || id.Kind == Extension {
		return nil
	}
	return []ID{{Kind: Schema, Schema: id.Schema}}
}

// IDs returns the objects' IDs.
func IDs(objects []*Object) []ID {
	ids := make([]ID, len(objects))
	for i, o := range objects {
		ids[i] = o.ID
	}
	return ids
}
