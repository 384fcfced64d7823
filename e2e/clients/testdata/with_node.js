// node-postgres: a pool, named statements, cursors and COPY streams.
const { Readable } = require('node:stream')
const { text } = require('node:stream/consumers')
const { pipeline } = require('node:stream/promises')
const { Pool } = require('pg')
const copy = require('pg-copy-streams')
const Cursor = require('pg-cursor')

const show = (r) => console.log(r.command, r.rowCount, r.fields.map((f) => `${f.name}:${f.dataTypeModifier}`).join(), JSON.stringify(r.rows))
const failing = (promise) =>
  promise.then(
    () => Promise.reject(new Error('it did not fail')),
    (e) => console.log(e.code, e.message, e.detail, e.constraint, e.table, e.position))

async function main () {
  const pool = new Pool({ connectionString: process.argv[2], max: 4, statement_timeout: 60000 })
  for (let n = 0; n < 12; n++) {
    show(await pool.query({
      name: 'add',
      text: `INSERT INTO accounts (name, mood, moods, tags, balance, profile, seen, avatar, wait) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING *`,
      values: [`n'${n}`, ['sad', 'ok', 'glad'][n % 3], ['ok', null], ['a"b', 'é'], n / 4, { n }, new Date(Date.UTC(2026, 0, n + 1)), Buffer.alloc(n), `${n} days`]
    }))
  }
  const sums = Array.from({ length: 12 }, (_, n) => pool.query({ name: 'sum', text: 'SELECT sum(balance) FROM accounts WHERE id = ANY($1)', values: [[1, n, n + 1]] }))
  for (const result of await Promise.all(sums)) show(result)
  show(await pool.query({ text: 'SELECT id, name, seen FROM accounts WHERE id > $1 ORDER BY seen DESC', values: [8], rowMode: 'array' }))
  for (const result of await pool.query('UPDATE accounts SET balance = balance * 2; SELECT max(balance) FROM accounts; SELECT 1 WHERE false')) show(result)
  await failing(pool.query('UPDATE accounts SET balance = 0; SELECT 1 / 0'))
  await failing(pool.query('SELECT nothing FROM accounts WHERE id = $1', [1]))
  await failing(pool.query('SELECT * FROM accounts WHERE id = $1', ['one']))

  const client = await pool.connect()
  await client.query('BEGIN')
  const load = client.query(copy.from('COPY entries (account_id, cents) FROM STDIN CSV'))
  await pipeline(Readable.from(Array.from({ length: 90 }, (_, n) => `${n % 12 + 1},${n}\n`)), load)
  console.log(load.rowCount)
  await client.query('SAVEPOINT attempt')
  await failing(client.query('INSERT INTO accounts (id, name) VALUES ($1, $2), ($3, $4)', [70, 'new', 3, 'again']))
  await client.query('ROLLBACK TO attempt')
  await client.query('COMMIT')

  for (const last of [1000, 20]) { // outside a transaction, read to the end and given up half way
    const cursor = client.query(new Cursor('SELECT e.id, name FROM entries e JOIN accounts a ON a.id = account_id WHERE cents > $1 ORDER BY e.id', [10]))
    for (let rows, seen = 0; seen < last && (rows = await cursor.read(16)).length; seen += rows.length) console.log(JSON.stringify(rows))
    await cursor.close()
  }
  show(await client.query({ text: 'SELECT id FROM entries ORDER BY cents DESC', rows: 25, rowMode: 'array' }))
  console.log(await text(client.query(copy.to('COPY (SELECT t.*, balance FROM totals t JOIN accounts USING (id) ORDER BY id) TO STDOUT'))))
  client.release()
  await pool.end()
}

main()
