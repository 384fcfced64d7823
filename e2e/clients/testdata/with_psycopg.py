"""psycopg 3, as applications use it: autocommit off, savepoints, pipelines, named cursors, COPY."""
import datetime as dt
import enum
import logging
import sys
import uuid
from decimal import Decimal

import psycopg
from psycopg.types.composite import CompositeInfo, register_composite
from psycopg.types.enum import EnumInfo, register_enum
from psycopg.types.json import Jsonb
from psycopg.types.range import Range

Mood = enum.Enum("Mood", "sad ok glad")
COLUMNS = "id, name, mood, moods, tags, balance, profile, born, token, avatar, home, span, wait"


def show(cursor):
    print(cursor.statusmessage, [(c.name, c.precision, c.scale) for c in cursor.description], cursor.fetchall())


def failing(action):
    try:
        action()
    except psycopg.Error as e:
        print(type(e).__name__, e.diag.message_primary, e.diag.constraint_name, e.diag.table_name, e.diag.statement_position)
    else:
        sys.exit("it did not fail")


logging.getLogger("psycopg").setLevel(logging.ERROR)  # its warnings name the connection
conn = psycopg.connect(sys.argv[1])
register_enum(EnumInfo.fetch(conn, "mood"), conn, Mood)
address = CompositeInfo.fetch(conn, "address")
register_composite(address, conn)

for style in "stb":  # automatic, text and binary parameters
    for n in range(8):  # past the threshold at which it prepares
        show(conn.execute(
            f"INSERT INTO accounts (name, mood, moods, tags, balance, profile, born, token, avatar, span, wait) "
            f"VALUES ({', '.join(['%' + style] * 11)}) RETURNING {COLUMNS}",
            (f"{style}'{n}é", Mood(n % 3 + 1), [Mood.glad, None], ["a,b", None], Decimal(n) / 4, Jsonb({"n": n}),
             dt.date(2000, 1, n + 1), uuid.UUID(int=n), bytes(range(n)), Range(n, 9), dt.timedelta(hours=n))
            if style != "b" else
            (f"b{n}", Mood(n % 3 + 1), [Mood.sad], ["c"], Decimal(n), Jsonb([n]), dt.date(2001, 1, 1), None, b"\0", None, None),
            binary=style == "b"))
conn.execute("UPDATE accounts SET home = %s WHERE id < %s", (address.python_type("Oslo", 150, Mood.glad), 5))
conn.commit()

for binary in False, True:
    for _ in range(7):
        show(conn.execute(f"SELECT {COLUMNS} FROM accounts WHERE id = ANY(%s) AND mood >= %s ORDER BY mood DESC, id LIMIT %s",
                          ([1, 2, 3, 9, 17, 20], Mood.ok, 4), binary=binary))
    show(conn.execute("SELECT mood, array_agg(mood ORDER BY id), avg(balance) FROM accounts GROUP BY 1 ORDER BY 1", binary=binary))
    conn.rollback()  # which also deallocates what it prepared

with conn.cursor() as cur:
    cur.executemany("INSERT INTO entries (account_id, cents) VALUES (%s, %s) RETURNING id", [(n, n * 7) for n in range(1, 20)], returning=True)
    while print(cur.fetchall()) or cur.nextset():
        pass
    cur.executemany("UPDATE entries SET cents = cents + 1 WHERE account_id > %s", [(n,) for n in range(12)])
    print(cur.rowcount)
    with cur.copy("COPY entries (account_id, kind, cents, ratio) FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int8", "text", "int4", "float8"])
        for n in range(300):
            copy.write_row((n % 24 + 1, "gift", n, n / 8))
    with cur.copy("COPY (SELECT id, moods, home FROM accounts WHERE id < %s ORDER BY id) TO STDOUT", (7,)) as copy:
        print(list(copy.rows()))
conn.commit()


def overdraw():
    with conn.transaction():
        conn.execute("UPDATE accounts SET balance = balance + 1")
        conn.execute("UPDATE accounts SET balance = balance - 500 WHERE id = %s", (3,))


with conn.transaction():
    conn.execute("UPDATE accounts SET balance = balance + 100")
    failing(overdraw)
    with conn.transaction():
        conn.execute("DELETE FROM accounts")
        raise psycopg.Rollback
    show(conn.execute("SELECT sum(balance), count(*), count(DISTINCT seen) FROM accounts"))


def pipeline(account):
    with conn.pipeline():
        before = conn.execute("SELECT count(*) FROM entries")
        for n in 1, 2, account, 4:
            conn.execute("INSERT INTO entries (account_id, id, cents) VALUES (%s, %s, 0)", (n, 1000 + account))
        after = conn.execute("SELECT count(*) FROM entries")
    print(before.fetchall(), after.fetchall())


for conn.autocommit in False, True:
    failing(lambda: pipeline(999))
    print(conn.info.transaction_status.name)
    conn.rollback()
    pipeline(5 + conn.autocommit)
    conn.commit()
conn.autocommit = False
failing(lambda: conn.execute("SELECT id, nothing FROM accounts WHERE id = %s", (1,)))
failing(lambda: conn.execute("SELECT 1"))
conn.rollback()

for binary in False, True:
    with conn.cursor("walk", binary=binary, scrollable=True, withhold=binary) as cur:
        cur.execute("SELECT e.id, a.moods, label FROM entries e JOIN accounts a ON a.id = account_id JOIN kinds USING (kind) "
                    "WHERE cents > %s ORDER BY e.id", (100,))
        print(cur.fetchmany(3))
        if binary:
            conn.commit()
        conn.execute("UPDATE entries SET cents = cents - 50")
        cur.scroll(-2)
        print(cur.fetchone())
        cur.itersize = 37
        print([row[0] for row in cur])
    conn.commit()

conn.isolation_level, conn.read_only = psycopg.IsolationLevel.REPEATABLE_READ, True
conn.execute("SELECT set_config('TimeZone', %s, true)", ("Asia/Tokyo",))
show(conn.execute("SELECT *, born::timestamptz::text FROM totals JOIN (SELECT id, born FROM accounts) b USING (id) ORDER BY id LIMIT 5"))
failing(lambda: conn.execute("DELETE FROM entries"))
