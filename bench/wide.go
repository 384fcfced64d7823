package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	itemCount   = 100_000
	wideColumns = 1000
)

var items = &dataset{
	load: script(fmt.Sprintf(`
		CREATE TABLE items (id bigint PRIMARY KEY, kind integer NOT NULL, price numeric, ts timestamptz NOT NULL, note text);
		INSERT INTO items
		SELECT g, g %% 1000, g %% 9973 / 4.0, timestamptz '2026-01-01' + g / 2 * interval '1 second', md5(g::text) FROM generate_series(1, %d) g;
		CREATE INDEX ON items (kind); CREATE INDEX ON items (price); CREATE INDEX ON items (ts);
		CREATE TABLE picks (id bigint PRIMARY KEY, item bigint);
		INSERT INTO picks SELECT g, g * 37 FROM generate_series(1, 1000) g;
		CREATE TABLE added (id bigint PRIMARY KEY, kind integer, note text);
		CREATE TABLE broad (id bigint PRIMARY KEY, %s);
		INSERT INTO broad SELECT g, %s FROM generate_series(1, 100) g;`,
		itemCount, list(wideColumns, ", ", func(i int) string { return fmt.Sprintf("c%d integer", i) }),
		list(wideColumns, ", ", func(i int) string { return fmt.Sprintf("g + %d", i) }))),
	layout: list(4, ";", func(i int) string {
		return fmt.Sprintf("CALL shunt.distribute_table('%s', key => 'id', targets => '{t1,t2}')",
			[]string{"items", "picks", "added", "broad"}[i])
	}),
}

func list(n int, separator string, item func(int) string) string {
	all := make([]string, n)
	for i := range all {
		all[i] = item(i)
	}
	return strings.Join(all, separator)
}

// id returns the i-th of some items that differ from statement to statement.
func (d *draft) id(i int) int { return (d.serial*7919+i*31)%itemCount + 1 }

// wideScenarios holds the work that is large in some way other than its rows, each kind at two sizes.
func wideScenarios() []scenario {
	wide := func(name, title string, tasks ...[]task) scenario {
		return scenario{
			name: name, title: title + ", in ms", data: items, tasks: slices.Concat(tasks...),
			legs: []leg{direct, pgbouncer, pgshunt},
		}
	}
	return []scenario{
		wide("wide-new", "statements of a shape never seen before",
			generated{write: newPointRead}.at("point read, columns", 1, 10),
			generated{write: newGrouping}.at("grouping, columns", 1, 10),
			generated{write: newJoins("id")}.at("joins on the key", 5, 50),
			generated{write: newJoins("kind")}.at("joins off the key", 5, 50)),
		wide("wide-lists", "lists of keys",
			generated{write: inList(0)}.at("IN", 1000, 10_000),
			generated{write: inList(1)}.at("IN, of a new length", 1000, 10_000),
			generated{write: anyOfArray}.at("= ANY", 1000, 10_000)),
		wide("wide-inserts", "INSERT of many rows",
			generated{write: insertRows(0), inBlock: true}.at("rows", 10_000, 100_000),
			generated{write: insertRows(1), inBlock: true}.at("a new number of rows", 10_000, 100_000)),
		wide("wide-rows", "wide rows",
			generated{write: readColumns}.at("read 100 rows, columns", wideColumns/10, wideColumns),
			generated{write: writeColumns, inBlock: true}.at("write 10 rows, columns", wideColumns/10, wideColumns),
			generated{write: readValue}.at("read a value, MB", 1, 100),
			generated{write: writeValue, inBlock: true}.at("write a value, MB", 1, 100)),
		wide("wide-plans", "queries whose plain plan would move or scan too much",
			generated{write: smallJoin, inBlock: true}.at("join in a block, rows", 10, 100),
			generated{write: correlated("price")}.at("subquery by a numeric, rows", 1000, 10_000),
			generated{write: correlated("ts")}.at("subquery by a timestamp, rows", 1000, 10_000),
			generated{write: latestOfEachKind}.at("DISTINCT ON, rows", itemCount/10, itemCount),
			generated{write: firstGroups("id")}.at("first groups by the key, rows", itemCount/10, itemCount),
			generated{write: firstGroups("ts")}.at("first groups by an index, rows", itemCount/10, itemCount)),
	}
}

func newPointRead(d *draft) string {
	columns := list(d.size, ", ", func(i int) string { return fmt.Sprintf("length(note) + kind AS c%d_%d", d.serial, i) })
	return fmt.Sprintf("SELECT %s FROM items WHERE id = %s", columns, d.number(d.id(0)))
}

func newGrouping(d *draft) string {
	columns := list(d.size, ", ", func(i int) string { return fmt.Sprintf("sum(price + %d) AS c%d_%d", i, d.serial, i) })
	return fmt.Sprintf("SELECT kind, %s FROM items WHERE kind = %s GROUP BY kind", columns, d.number(d.serial%1000))
}

// newJoins chains items by a column of each that equals the key of the next.
func newJoins(column string) func(*draft) string {
	return func(d *draft) string {
		joins := list(d.size, " ", func(i int) string { return fmt.Sprintf("JOIN items i%d ON i%[1]d.id = i%d.%s", i+1, i, column) })
		return fmt.Sprintf("SELECT i%d.note AS c%d FROM items i0 %s WHERE i0.id IN (%s, %s, %s) ORDER BY 1",
			d.size, d.serial, joins, d.number(d.id(0)), d.number(d.id(1)), d.number(d.id(2)))
	}
}

// inList is longer by growth each time.
func inList(growth int) func(*draft) string {
	return func(d *draft) string {
		ids := list(d.size+growth*d.serial, ", ", func(i int) string { return d.number(d.id(i)) })
		return "SELECT count(*), max(note) FROM items WHERE id IN (" + ids + ")"
	}
}

func anyOfArray(d *draft) string {
	ids := list(d.size, ",", func(i int) string { return strconv.Itoa(d.id(i)) })
	return "SELECT count(*), max(note) FROM items WHERE id = ANY (" + d.text("{"+ids+"}") + ")"
}

// insertRows adds growth more rows each time.
func insertRows(growth int) func(*draft) string {
	return func(d *draft) string {
		return "INSERT INTO added VALUES " + list(d.size+growth*d.serial, ", ", func(i int) string {
			return fmt.Sprintf("(%s, %s, %s)", d.number(d.serial*2*d.size+i), d.number(i%1000), d.text("note "+strconv.Itoa(i)))
		})
	}
}

func columnsOfBroad(n int) string {
	return list(n, ", ", func(i int) string { return "c" + strconv.Itoa(i) })
}

func readColumns(d *draft) string {
	return fmt.Sprintf("SELECT %s FROM broad WHERE id > %s ORDER BY id", columnsOfBroad(d.size), d.number(0))
}

func writeColumns(d *draft) string {
	return fmt.Sprintf("INSERT INTO broad (id, %s) VALUES %s", columnsOfBroad(d.size), list(10, ", ", func(row int) string {
		return "(" + list(d.size+1, ", ", func(i int) string { return d.number(1000 + 10*d.serial + row + i) }) + ")"
	}))
}

func readValue(d *draft) string {
	return fmt.Sprintf("SELECT repeat(note, %d) FROM items WHERE id = %s", d.size*1_000_000/32, d.number(d.id(0)))
}

func writeValue(d *draft) string {
	return fmt.Sprintf("INSERT INTO added VALUES (%s, 0, %s)", d.number(d.id(0)), d.text(strings.Repeat("0123456789", d.size*100_000)))
}

func smallJoin(d *draft) string {
	return fmt.Sprintf("SELECT p.id, i.note FROM picks p JOIN items i ON i.id = p.item WHERE p.id IN (%s) ORDER BY 1",
		list(d.size, ", ", func(i int) string { return d.number(i + 1) }))
}

func correlated(column string) func(*draft) string {
	return func(d *draft) string {
		return fmt.Sprintf("SELECT sum((SELECT max(b.kind) FROM items b WHERE b.%[1]s = a.%[1]s AND b.id <= %[2]s)) FROM items a WHERE a.id <= %[2]s",
			column, d.number(d.size))
	}
}

func latestOfEachKind(d *draft) string {
	return "SELECT DISTINCT ON (kind) kind, note FROM items WHERE id <= " + d.number(d.size) + " ORDER BY kind, ts DESC, id"
}

func firstGroups(column string) func(*draft) string {
	return func(d *draft) string {
		return fmt.Sprintf("SELECT %[1]s, sum(price) FROM items WHERE id <= %[2]s GROUP BY %[1]s ORDER BY %[1]s LIMIT 10",
			column, d.number(d.size))
	}
}
