package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// The script is in UTF-8, with WORD for a word of the client's encoding. It is in names, keys, defaults and markers.
const encodedScript = `Query | INSERT INTO "WORD" (WORD_key, n) VALUES ('WORD', 1), ('aWORD', 2), ('WORDb', 3), (E'WORD\tc', 4), ($$WORDWORD$$, 5)
Run values=dWORD,eWORD | INSERT INTO "WORD" (WORD_key, n) VALUES ($1, 6), ($2, 7) RETURNING *
Run formats=1 values=fWORD | INSERT INTO "WORD" (WORD_key, n) VALUES ($1 || 'WORD', 8)
Sync
Query | INSERT INTO "WORD" (WORD_key, n) SELECT WORD_key || n, n + 10 FROM "WORD"
Query | INSERT INTO "WORD" (WORD_key, n) VALUES (current_setting('app.word') || 'g', 20)
Query | COPY "WORD" (WORD_key, n, WORD_note) FROM STDIN (FORMAT csv, NULL 'WORD')
await CopyInResponse
CopyData | hWORD,21,WORD%0AiWORD,22,x%0A
CopyDone
await ReadyForQuery
Query | COPY (SELECT WORD_key, WORD_note FROM "WORD" ORDER BY n) TO STDOUT (FORMAT csv, HEADER, FORCE_QUOTE (WORD_key))
Query | SELECT n FROM "WORD" WHERE WORD_key = 'WORD'; SELECT 'WORD' AS WORD_name, count(DISTINCT WORD_note) FROM "WORD" /* WORD */
Query | SELECT n FROM "WORD" WHERE WORD_key = ANY ('{WORD,aWORD,dWORD}') ORDER BY n
Run values={WORDb} | SELECT n FROM "WORD" WHERE WORD_key = ANY ($1)
Sync
Query | SELECT WORD_key, rank() OVER (ORDER BY n) FROM "WORD" ORDER BY WORD_key COLLATE "C"
Query | SELECT 'WORD'; SELECT 'WORD', nothing FROM "WORD"
Query | SELECT 'WORD', count(*) FROM "WORD" WHERE n = '1'
Query | SELECT 'WORD', count(*) FROM "WORD" WHERE n = 'x'
Query | PREPARE WORD_p (text) AS SELECT n FROM "WORD" WHERE WORD_key = $1; EXECUTE WORD_p ('aWORD')
Parse statement=WORD_s | SELECT sum(n) FROM "WORD"
Sync
Query | EXECUTE WORD_s; SELECT name FROM pg_prepared_statements ORDER BY 1; DEALLOCATE WORD_s
Query | BEGIN; DECLARE WORD_c CURSOR FOR SELECT n FROM "WORD" WHERE WORD_key = 'WORD'; SAVEPOINT WORD_s
Execute portal=WORD_c
Close portal=WORD_c
Sync
Query | DECLARE WORD_c CURSOR FOR SELECT n FROM "WORD" FOR UPDATE; MOVE WORD_c; UPDATE "WORD" SET n = 0 WHERE CURRENT OF WORD_c
Query | ROLLBACK TO WORD_s; ALTER TABLE "WORD" ADD WORD_more text DEFAULT 'WORD'; SELECT DISTINCT WORD_more FROM "WORD"
Query | CREATE MATERIALIZED VIEW WORD_view AS SELECT WORD_key FROM "WORD" WHERE n = 2; TABLE WORD_view; ROLLBACK
Query | SET client_encoding = 'UTF8'; SELECT n FROM "WORD" WHERE WORD_key = 'aWORD'`

func TestClientEncodings(t *testing.T) {
	t.Parallel()
	r, reference := routertest.New(t, 3), routertest.Reference(t, "")
	router, plain := r.Connect(t), pgtest.Connect(t, reference)
	// The second bytes of the last four words are backslashes.
	for encoding, word := range map[string]string{
		"LATIN1": "été", "WIN1251": "ключ", "EUC_JP": "漢字", "SJIS": "表ソ", "BIG5": "許功", "GBK": "昞", "GB18030": "ö昞",
	} {
		t.Run(encoding, func(t *testing.T) {
			create := strings.ReplaceAll(`CREATE TABLE "WORD" (WORD_key text PRIMARY KEY, n integer, WORD_note text DEFAULT 'WORD' || current_user)`, "WORD", word)
			pgtest.Exec(t, plain, create)
			pgtest.Exec(t, router, create+fmt.Sprintf("; CALL shunt.distribute_table('%s', key => '%[1]s_key', targets => '{t1,t2,t3}')", word))
			escaped := pgtest.Rows(t, plain, fmt.Sprintf(`SELECT regexp_replace(upper(encode(convert_to('%s', '%s'), 'hex')), '..', '%%\&', 'g')`, word, encoding))[0]
			script := "Query | SET client_encoding = '" + encoding + "'\nQuery | SET app.word = 'WORD'\n" + encodedScript
			sameReplies(t, r.URL, reference, expand(strings.Split(strings.ReplaceAll(script, "WORD", escaped), "\n"), ""))

			for _, key := range pgtest.Rows(t, plain, fmt.Sprintf(`SELECT quote_literal(%s_key) FROM "%[1]s"`, word)) { // each row is where its key says
				pgtest.Want(t, router, fmt.Sprintf(`SELECT count(*) FROM "%s" WHERE %[1]s_key = %s`, word, key), "1")
			}
		})
	}

	pgtest.Exec(t, router, `CREATE VIEW hidden AS SELECT count(*) FROM "漢字"; SET client_encoding = 'LATIN1'`)
	pgtest.Refused(t, router, "TABLE hidden", pgerrcode.FeatureNotSupported, "UTF8")
	if err := pgtest.Fails(t, router, "BEGIN; RELEASE \xe9", pgerrcode.InvalidSavepointSpecification); !strings.Contains(err.Message, "\"\xe9\"") {
		t.Errorf("the router's own message is %q", err.Message)
	}
}
