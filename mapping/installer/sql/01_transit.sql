-- The private tables that follow a change of the layout while it runs, and until all that it left has been tidied.

ALTER TABLE shunt.pending ADD IF NOT EXISTS holds_writers boolean NOT NULL DEFAULT false;

-- What move_table has brought home. That beats its schema's mapping.
CREATE TABLE IF NOT EXISTS shunt.homebound (relation regclass PRIMARY KEY);

-- The changes that are running, or have left something to tidy. A connection of the router's, the keeper, writes the row.
CREATE TABLE IF NOT EXISTS shunt.move (
    id         bigint PRIMARY KEY,
    keeper     integer NOT NULL DEFAULT pg_backend_pid(),
    caller     integer NOT NULL,               -- the process that runs the calls' transaction
    ended      boolean NOT NULL DEFAULT false, -- it has taken effect, or never will
    untidy     text[] NOT NULL,                -- the databases that it has reached
    calls      jsonb,                          -- what shunt.save_calls gave, while the calls' transaction is set aside
    hold       jsonb,                          -- a mapping.Hold
    progress   jsonb,
    started_at timestamptz NOT NULL DEFAULT now()
);

-- The targets that may have rows of a table which the layout does not put there.
CREATE TABLE IF NOT EXISTS shunt.stray (
    twin      regclass,
    target    text,
    loaded_by xid, -- tells them from the rest where no key does
    PRIMARY KEY (twin, target)
);

-- Counts the times that a table's rows have changed places. A snapshot from before one does not suit the layout after it.
CREATE TABLE IF NOT EXISTS shunt.shift (twin regclass PRIMARY KEY, count bigint NOT NULL DEFAULT 1);

-- The targets' copies of sequences as they were before a change that has yet to take effect.
CREATE TABLE IF NOT EXISTS shunt.handover (move bigint NOT NULL, target text NOT NULL, sequence jsonb NOT NULL, counter jsonb NOT NULL);

-- On a target: the foreign keys that a move has added as NOT VALID, so as not to hold writers while they are checked.
CREATE TABLE IF NOT EXISTS shunt.unproven (relation regclass NOT NULL, name name NOT NULL);

-- The last measurement of each partition.
CREATE TABLE IF NOT EXISTS shunt.partition_size (
    twin      regclass,
    partition integer,
    rows      bigint NOT NULL,
    bytes     bigint NOT NULL,
    PRIMARY KEY (twin, partition)
);
