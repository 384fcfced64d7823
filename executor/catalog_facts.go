package executor

import (
	"encoding/json"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
)

// catalogFacts holds the targets' answers to a parser.Inquiry.
type catalogFacts struct{ measures, snapshots []byte }

// A storedRelation is a table or a sequence, and home's OIDs for what it is stored in.
type storedRelation struct {
	Name    mapping.Name      `json:"name"`
	Storage map[string]uint32 `json:"storage"`
}

// measures holds each relation's measures by name. They are nil for one that is out of reach.
type measures map[uint32]map[string]int64

// askTargetsForCatalog asks the targets for what home's catalog functions cannot know.
func (e *execution) askTargetsForCatalog() (err error) {
	inquiry := &e.query.Plan.Statement.Inquiry
	if inquiry.Snapshots {
		if e.catalogFacts.snapshots, err = e.session.ExportSnapshots(); err != nil {
			return err
		}
	}
	if inquiry.Storage == nil {
		return nil
	}
	_, rows, err := e.askHome(inquiry.Storage, allBinary, noEffects)
	if err != nil {
		return err
	}
	var relations []storedRelation
	if err := json.Unmarshal(rows[0][0], &relations); err != nil {
		return err
	}
	sums, err := e.measure(relations)
	if err == nil {
		e.catalogFacts.measures, err = json.Marshal(sums)
	}
	return err
}

// measure adds up the targets' measures of those relations that are placed.
func (e *execution) measure(relations []storedRelation) (measures, error) {
	sums, asked := measures{}, map[mapping.Database][]storedRelation{}
	for _, r := range relations {
		if e.session.Layout.Relations[r.Name] == nil {
			continue
		}
		holders := e.holdersOfOneCopy(r.Name)
		for db := range holders.All() {
			asked[db] = append(asked[db], r)
		}
		for _, oid := range r.Storage {
			sums[oid] = nil
			if !holders.Empty() {
				sums[oid] = map[string]int64{}
			}
		}
	}
	for db := range e.session.Layout.Up.All() {
		if asked[db] == nil {
			continue
		}
		its, err := e.measureOn(db, asked[db])
		if err != nil {
			return nil, err
		}
		for oid, values := range its {
			for name, value := range values {
				sums[oid][name] += value
			}
		}
	}
	return sums, nil
}

// holdersOfOneCopy returns targets that together hold a relation once, or none if it cannot be reached.
func (e *execution) holdersOfOneCopy(name mapping.Name) mapping.Set {
	layout := e.session.Layout
	serving := layout.Accepting[name.Schema].Intersect(layout.Up)
	switch placed := planner.Placed(layout, name); {
	case placed == nil:
	case placed.Distribution != nil && serving.Covers(placed.Targets()):
		return placed.Targets()
	case !placed.Copies.Intersect(serving).Empty():
		return mapping.SetOf(placed.Copies.Intersect(serving).Nth(0)) // always the same, so that a size does not jump
	}
	return mapping.Set{}
}

func (e *execution) measureOn(db mapping.Database, relations []storedRelation) (measures, error) {
	conn, err := e.session.Conn(db)
	if err != nil {
		return nil, err
	}
	return backend.CallJSON[measures](conn.Conn, "SELECT shunt.measure($1)", backend.JSON(relations))
}
