"""asyncpg, which prepares everything, speaks only binary, and reads the types from the catalog."""
import asyncio
import datetime as dt
import sys
import uuid
from decimal import Decimal

import asyncpg

COLUMNS = "id, name, mood, moods, tags, balance, profile, born, token, avatar, home, span, wait"


async def failing(action):
    try:
        await action
    except asyncpg.PostgresError as e:
        print(type(e).__name__, e.message, e.constraint_name, e.position)
    else:
        sys.exit("it did not fail")


async def values(conn):
    insert = await conn.prepare(
        "INSERT INTO accounts (name, mood, moods, tags, balance, profile, born, token, avatar, home, span, wait) "
        f"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING {COLUMNS}")
    print([p.name for p in insert.get_parameters()], [(a.name, a.type.name) for a in insert.get_attributes()])
    for n in range(12):
        print(await insert.fetchrow(
            f"n{n}", ["sad", "ok", "glad"][n % 3], [["ok", None], ["sad", "glad"]], ["x"] * n, Decimal(n) / 4, f'[{n}]', dt.date(2000, 1, n + 1),
            uuid.UUID(int=n), bytes(n), ("Oslo", n, "glad"), asyncpg.Range(n, 20), dt.timedelta(days=n)), insert.get_statusmsg())
    print(await conn.fetch("SELECT id, home, ARRAY[home] AS homes FROM accounts WHERE mood = ANY($1) ORDER BY mood, id", ["sad", "glad"]))
    print(await conn.fetch("SELECT id FROM accounts WHERE home = ANY($1::address[]) ORDER BY id", [("Oslo", 3, "glad"), ("Oslo", 4, "ok")]))
    print(await conn.fetch("SELECT ROW(id, mood, (home).zip) FROM accounts ORDER BY id LIMIT $1 OFFSET $2", 3, 2))
    print([(row[0]["id"], row[0]["home"]) for row in await conn.fetch("SELECT a FROM accounts a ORDER BY id DESC LIMIT 3")])
    print(await conn.execute("INSERT INTO accounts (name, mood) SELECT * FROM unnest($1::text[], $2::mood[])", ["u", "v"], ["ok", "sad"]))


async def batches(conn):
    insert = "INSERT INTO entries (account_id, id, cents) VALUES ($1, $2, $3)"
    await conn.executemany(insert, [(n % 12 + 1, -n, n) for n in range(200)])
    await failing(conn.executemany(insert, [(1, 5000, 0), (2, 5000, 0), (3, 5000, 0), (99, 5000, 0), (4, 5000, 0)]))
    print(await conn.copy_records_to_table("entries", columns=["account_id", "cents", "ratio"], records=[(n % 5 + 1, n, n / 4) for n in range(99)]))
    print(await conn.copy_records_to_table("accounts", columns=["name", "moods", "home"], records=[(f"c{n}", ["ok"], ("Rome", n, "sad")) for n in range(5)]))
    chunks = []

    async def keep(chunk):
        chunks.append(bytes(chunk))

    print(await conn.copy_from_query("SELECT * FROM totals WHERE id > $1 ORDER BY id", 2, output=keep, format="csv"), b"".join(chunks))


async def transactions(conn):
    async def overdraw():
        async with conn.transaction():
            await conn.execute("UPDATE entries SET cents = 0")
            await conn.execute("UPDATE accounts SET balance = balance - 1 WHERE id = $1", 1)

    async with conn.transaction(isolation="repeatable_read"):
        await failing(overdraw())
        first = await conn.cursor("SELECT id, cents FROM entries WHERE cents >= $1 ORDER BY id", 50)
        print(await first.fetch(3), await first.forward(10))
        async for row in conn.cursor("SELECT id, moods, home FROM accounts ORDER BY id", prefetch=4):
            print(row, await first.fetchrow(), await conn.execute("UPDATE entries SET cents = cents + 1 WHERE account_id = $1", row["id"]))

    query = "SELECT * FROM entries WHERE account_id = $1 ORDER BY id LIMIT 1"
    print(await conn.fetch(query, 2))
    await conn.execute("ALTER TABLE entries ADD note text DEFAULT 'new'")
    print(await conn.fetch(query, 2))  # it prepares again when told that the result has changed
    await conn.execute("ALTER TABLE entries DROP note")
    try:
        await conn.fetch("SELECT pg_sleep(60) FROM accounts", timeout=0.2)
    except asyncio.TimeoutError:
        print("canceled", await conn.fetchval("SELECT count(*) FROM accounts"))


async def pooled():
    async with asyncpg.create_pool(sys.argv[1], min_size=2, max_size=4) as pool:  # it resets each connection that it gets back
        print(await asyncio.gather(*(pool.fetchval("SELECT sum(cents) FROM entries WHERE account_id <= $1", n) for n in range(16))))


async def main():
    conn = await asyncpg.connect(sys.argv[1])
    for part in values, batches, transactions:
        await part(conn)
    await conn.close()
    await pooled()


asyncio.run(main())
