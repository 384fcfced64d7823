package main

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
)

// postgres_fdw runs on the router's servers, with home's as its coordinator. It has a database of its
// own on each, because PostgreSQL's hash partitions divide the rows differently.
const fdwDatabase = "fdw"

// A foreignLayout says how postgres_fdw holds a dataset. Tables with no key stay at the coordinator.
type foreignLayout struct {
	tables, indexes string            // run on each shard, before and after its rows arrive
	keys            map[string]string // by table
}

const (
	coordinatorSetUp = `
		CREATE EXTENSION postgres_fdw;
		ALTER DATABASE ` + fdwDatabase + ` SET enable_partitionwise_join = on;
		ALTER DATABASE ` + fdwDatabase + ` SET enable_partitionwise_aggregate = on`

	addShard = `
		CREATE SERVER %[1]s FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '%[2]d', dbname '` + fdwDatabase + `',
			async_capable 'on', use_remote_estimate 'on', fetch_size '10000', batch_size '1000');
		CREATE USER MAPPING FOR CURRENT_USER SERVER %[1]s OPTIONS (user '` + fixtures.Superuser + `')`

	partitionTable = `
		ALTER TABLE %[1]s RENAME TO whole;
		CREATE TABLE %[1]s (LIKE whole) PARTITION BY HASH (%[2]s)`

	addPartition = `
		CREATE FOREIGN TABLE %[1]s_%[2]s PARTITION OF %[1]s FOR VALUES WITH (MODULUS %[3]d, REMAINDER %[4]d)
		SERVER %[2]s OPTIONS (table_name '%[1]s')`

	// Only an ANALYZE that names a table reaches its foreign partitions.
	fillPartitions = `
		INSERT INTO %[1]s TABLE whole;
		DROP TABLE whole;
		ANALYZE %[1]s`
)

func fdwURL(db cluster.Database) string { return db.Server.URL(fdwDatabase) }

// federate makes home's server a coordinator, and each target's server a shard.
func federate(ctx context.Context, c *cluster.Cluster) error {
	for _, db := range c.Databases() {
		if err := db.Server.CreateDatabase(ctx, fdwDatabase); err != nil {
			return err
		}
	}
	scripts := []string{coordinatorSetUp}
	for _, shard := range c.Targets {
		scripts = append(scripts, fmt.Sprintf(addShard, shard.Name, shard.Server.Port))
	}
	return fixtures.Exec(ctx, fdwURL(c.Home), scripts...)
}

// loadShards loads d at the coordinator, and moves the rows of its large tables to the shards.
func loadShards(ctx context.Context, c *cluster.Cluster, d *dataset) error {
	coordinator := fdwURL(c.Home)
	if err := d.loadSettled(ctx, coordinator); err != nil {
		return err
	}
	for _, shard := range c.Targets {
		if err := fixtures.Exec(ctx, fdwURL(shard), d.foreign.tables); err != nil {
			return err
		}
	}
	for table, key := range d.foreign.keys {
		scripts := []string{fmt.Sprintf(partitionTable, table, key)}
		for i, shard := range c.Targets {
			scripts = append(scripts, fmt.Sprintf(addPartition, table, shard.Name, len(c.Targets), i))
		}
		if err := fixtures.Exec(ctx, coordinator, append(scripts, fmt.Sprintf(fillPartitions, table))...); err != nil {
			return fmt.Errorf("partitioning %s: %w", table, err)
		}
	}
	for _, shard := range c.Targets {
		if err := fixtures.Exec(ctx, fdwURL(shard), d.foreign.indexes); err != nil {
			return err
		}
		if err := settle(ctx, fdwURL(shard)); err != nil {
			return err
		}
	}
	return nil
}
