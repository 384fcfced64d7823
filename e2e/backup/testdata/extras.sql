-- What the shop lacks. It is run after the shop is placed, and also on one PostgreSQL.

CREATE TABLE billing.reminders (id integer GENERATED ALWAYS AS IDENTITY (START 40), "Text" text);
CREATE SEQUENCE billing.receipts;
CREATE TABLE billing.ledger (day date, receipt bigint DEFAULT nextval('billing.receipts')) PARTITION BY RANGE (day);
CREATE TABLE billing.ledger_2026 PARTITION OF billing.ledger FOR VALUES FROM ('2026-01-01') TO ('2027-01-01');
INSERT INTO billing.ledger (day) VALUES ('2026-02-03'), ('2026-04-05');
SELECT setval('billing.receipts', 500, false);
INSERT INTO billing.invoices (customer_id, amount) VALUES (1, 1), (2, 2);

CREATE FUNCTION billing.round_up() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.amount := ceil(NEW.amount); RETURN NEW; END';
CREATE TRIGGER round_up BEFORE UPDATE ON billing.invoices FOR EACH ROW EXECUTE FUNCTION billing.round_up();
CREATE VIEW billing.unpaid AS SELECT id, amount FROM billing.invoices WHERE NOT paid;

CREATE STATISTICS by_place ON country, tier FROM customers;
CREATE INDEX ON orders (coupon) WHERE coupon IS NOT NULL;
COMMENT ON TABLE orders IS 'One row for each order';
GRANT SELECT (id, name) ON customers TO PUBLIC;
ALTER TABLE devices ENABLE ROW LEVEL SECURITY;
CREATE POLICY known ON devices USING (kind IS NOT NULL);

CREATE MATERIALIZED VIEW spending AS
WITH big AS (SELECT customer_id, total FROM orders WHERE total > 10)
SELECT c.country, sum(total) AS "Spent", E'two\n         lines'::text AS note FROM customers c JOIN big ON customer_id = c.id GROUP BY 1;
CREATE UNIQUE INDEX ON spending (country);
CREATE MATERIALIZED VIEW unfilled AS SELECT id FROM customers WITH NO DATA;
