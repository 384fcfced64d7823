package plan

import (
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// CheckFamilies requires a table to be where its parents and children are, since a statement that names one may reach the others.
func (p *Plan) CheckFamilies() error {
	for _, m := range p.Tables() {
		if m.Objects == nil {
			continue
		}
		table, at := m.Definition(), m.Outcome()
		relatives := slices.Clone(table.Children)
		for _, parent := range table.Parents {
			relatives = append(relatives, parent.Qualified())
		}
		for _, name := range relatives {
			if other := p.Final(Table(name)); !other.Equal(at) {
				return sqlerr.Unsupported(
					fmt.Sprintf("a family of tables would be split: %s would be %s, and %s %s", m.Name, at, name, other),
					"Place its members alike, in one transaction. A temporary or foreign table cannot be one of them.")
			}
		}
		// A key does not identify the rows of a table's children, as the writes that span targets need it to.
		if relatives != nil && !table.Partitioned && !table.Partition && len(at.Targets) > 1 {
			return sqlerr.Unsupported(fmt.Sprintf("table %s cannot inherit or be inherited from if it is %s", m.Name, at),
				"Keep the family whole on one target, or use declarative partitions.")
		}
	}
	return nil
}
