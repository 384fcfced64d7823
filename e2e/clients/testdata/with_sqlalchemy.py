"""SQLAlchemy over psycopg2: reflection, and the ORM on the classes that it reflects."""
import sys
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy import func, orm, select
from sqlalchemy.dialects.postgresql import insert

engine = sa.create_engine(sys.argv[1].replace("postgres:", "postgresql:"), future=True, pool_pre_ping=True)

inspector = sa.inspect(engine)
print(sorted(inspector.get_table_names()), inspector.get_view_names(), sorted(inspector.get_sequence_names()), inspector.get_enums())
print(inspector.get_view_definition("totals"))
for table in "accounts", "entries":
    for what in "pk_constraint", "foreign_keys", "indexes", "unique_constraints", "check_constraints", "table_comment", "columns":
        print(table, what, getattr(inspector, "get_" + what)(table))

Base = orm.declarative_base()
Base.metadata.reflect(engine, views=True)
totals = Base.metadata.tables["totals"]
kinds = Base.metadata.tables["kinds"]


class Entry(Base):
    __table__ = Base.metadata.tables["entries"]
    __mapper_args__ = {"eager_defaults": True}


class Account(Base):
    __table__ = Base.metadata.tables["accounts"]
    entries = orm.relationship(Entry, backref="account", cascade="all, delete-orphan", order_by=Entry.id)


def show(accounts):
    print([(a.id, a.name, a.mood, a.tags, a.balance, [(e.id, e.kind, e.cents) for e in a.entries]) for a in accounts])


with orm.Session(engine, future=True) as session:
    session.add_all(
        Account(name=f"n{n}", mood=["sad", "ok", "glad"][n % 3], tags=[f"t{n % 4}"], balance=Decimal(n), profile={"n": n},
                entries=[Entry(cents=n * 10 + k, kind=["fee", "gift"][k % 2]) for k in range(n % 4)])
        for n in range(20))
    session.commit()

    for loader in orm.joinedload, orm.selectinload, orm.subqueryload, orm.lazyload:
        show(session.scalars(select(Account).options(loader(Account.entries)).order_by(Account.mood, Account.id).limit(6).offset(3)).unique())
        session.expire_all()
    show(session.query(Account).filter(Account.entries.any(Entry.cents > 150), Account.profile["n"].as_integer() < 19).order_by(Account.id))
    print(session.query(Account).filter(Account.tags.contains(["t1"])).count())
    print(session.execute(select(kinds.c.label, func.sum(Entry.cents)).join(Entry, Entry.kind == kinds.c.kind).group_by(kinds.c.label).order_by(kinds.c.label)).all())
    ranked = select(totals, func.rank().over(order_by=totals.c.cents.desc().nulls_last()).label("rank")).cte()
    print(session.execute(select(ranked).where(ranked.c.rank < 4).order_by(ranked.c.rank)).all())

    for account in session.scalars(select(Account).where(Account.id < 9).order_by(Account.id).with_for_update()):
        account.balance += 5
        account.entries[:1] = []
    session.delete(session.get(Account, 12))
    try:
        with session.begin_nested():
            session.get(Account, 13).name = "lost"
            session.add(Entry(account_id=999, cents=1))
    except sa.exc.IntegrityError as e:
        print(e.orig.pgcode, e.orig.diag.constraint_name)
    session.bulk_update_mappings(Account, [{"id": n, "plan": "paid"} for n in range(1, 8)])
    upsert = insert(Account).values([{"id": n, "name": f"up{n}"} for n in (1, 2, 3, 50, 51)])
    print(session.execute(upsert.on_conflict_do_update(index_elements=["id"], set_={"name": upsert.excluded.name})).rowcount)
    print(session.query(Entry).filter(Entry.account_id.in_(select(Account.id).where(Account.plan == "paid"))).update(
        {"cents": Entry.cents * 2}, synchronize_session="fetch"))
    session.commit()

    show(session.query(Account).order_by(Account.id).yield_per(7))  # a named cursor
