-- The private tables. Home and targets have the same ones, and each uses its own half.

CREATE SCHEMA IF NOT EXISTS shunt;
GRANT USAGE ON SCHEMA shunt TO PUBLIC;

CREATE TABLE IF NOT EXISTS shunt.installation (
    singleton   boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    format      integer NOT NULL,
    router_id   text NOT NULL DEFAULT gen_random_uuid(),
    enabled     boolean NOT NULL DEFAULT false,
    version     bigint NOT NULL DEFAULT 0, -- the last change that committed
    last_target integer NOT NULL DEFAULT 0 -- numbers are reused as late as possible
);
INSERT INTO shunt.installation (format) VALUES (0) ON CONFLICT DO NOTHING; -- the installer sets it last

-- A change that fails must use up its number, since targets may already be fenced with it.
CREATE SEQUENCE IF NOT EXISTS shunt.change_number;

-- What was asked for at home. The procedures write these.

CREATE TABLE IF NOT EXISTS shunt.target (
    name     text PRIMARY KEY,
    number   integer NOT NULL UNIQUE CHECK (number BETWEEN 1 AND 255),
    conninfo text NOT NULL,
    address  text -- where conninfo leads, without its secrets
);

CREATE TABLE IF NOT EXISTS shunt.rule (
    schema_name text,
    object_name text,
    target      text REFERENCES shunt.target,
    PRIMARY KEY (schema_name, object_name, target)
);

CREATE TABLE IF NOT EXISTS shunt.distribution (
    id       integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    method   text NOT NULL,
    key_type regtype -- the widest type of the key's family
);

CREATE TABLE IF NOT EXISTS shunt.partition (
    distribution integer REFERENCES shunt.distribution ON DELETE CASCADE,
    number       integer,
    target       text NOT NULL REFERENCES shunt.target,
    modulus      integer,
    remainder    integer,
    bound        text,
    bound_key    bytea, -- bound in key_type's binary format
    PRIMARY KEY (distribution, number)
);

CREATE TABLE IF NOT EXISTS shunt.division (
    schema_name  text,
    object_name  text,
    distribution integer NOT NULL REFERENCES shunt.distribution,
    key          text,
    PRIMARY KEY (schema_name, object_name)
);

-- The calls of an open transaction. No row is ever committed.
CREATE TABLE IF NOT EXISTS shunt.pending (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    action      text NOT NULL,
    schema_name text,
    object_name text,
    target      text,
    claimed     boolean NOT NULL DEFAULT false
);

-- Where things are. The router writes this once it has carried the calls out.
CREATE TABLE IF NOT EXISTS shunt.placement (
    schema_name  text,
    object_name  text,
    kind         text CHECK (kind IN ('table', 'view', 'sequence', 'function')),
    distribution integer,
    key          text,
    signature    text,
    holders      jsonb NOT NULL, -- an array of {target, state, token}
    PRIMARY KEY (schema_name, object_name, kind)
);

-- A target's half.

CREATE TABLE IF NOT EXISTS shunt.acceptance (
    schema_name text,
    router_id   text,
    accepted_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (router_id, schema_name)
);

-- The newest change that each home has begun here. An older one that is still running must stop.
CREATE TABLE IF NOT EXISTS shunt.visit (
    router_id text PRIMARY KEY,
    change    bigint NOT NULL
);

-- The tables that a home has placed here, or tried to.
CREATE TABLE IF NOT EXISTS shunt.holding (
    relation  regclass PRIMARY KEY,
    router_id text NOT NULL,
    token     text NOT NULL, -- home knows it only if the change that brought the table in committed
    staged_by xid            -- the transaction that loaded its rows, until that change is known to have committed
);
