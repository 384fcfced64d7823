-- Where calls go.

-- case: connect
SELECT by_string(), by_url(), by_options();
SELECT * FROM by_string();
SELECT by_argument('@0@');
SELECT by_argument('@1@ user=postgres sslmode=disable');
SELECT by_position(10, '@1@');
SELECT n, by_function(n) FROM generate_series(0, 3) n;
SELECT by_word('abc'), by_passing('@1@');

-- case: connect fails
SELECT by_argument(NULL);
SELECT by_argument('junk');
SELECT by_varchar('@0@');
SELECT by_function(9);
SELECT by_argument('@0@ user=no_such_role');

-- case: all
-- ordered
SELECT * FROM on_all('four');
SELECT * FROM on_all('weighted');
SELECT on_all('three');
SELECT * FROM on_all('served');
-- ordered
SELECT * FROM on_all('served_three');

-- case: any
SELECT count(DISTINCT on_default()) FROM generate_series(1, 100);
SELECT avg(on_any('weighted')) BETWEEN 0.08 AND 0.45 FROM generate_series(1, 150);

-- case: number
SELECT on_two('four'), on_two('three'), on_two('weighted'), on_two('served_three');
SELECT on_two('one');

-- case: argument
SELECT c, h, on_bigint(c, h) FROM unnest('{four,three,served,served_three}'::text[]) c,
    unnest('{0,1,5,-1,-2,-4,2147483648,4294967297,-9223372036854775808}'::bigint[]) h;
SELECT on_smallint(7::smallint);
SELECT on_smallint('-2');
SELECT on_smallint(NULL);
SELECT on_smallint('x');
SELECT on_smallint('99999');
SELECT on_text('1');

-- case: built-in hashes
SELECT k, on_hashtext(k), on_modular(k), on_lower(k), on_padded(k || '  ') FROM unnest(ARRAY['', 'a', 'B', 'ü', 'a longer key than twelve', 'user7', ' x ']) k;
SELECT n, on_printed(n), on_hashint(n) FROM generate_series(-6, 6) n;
SELECT on_uuid(md5(n::text)::uuid), n FROM generate_series(1, 8) n;
SELECT on_hashtext('it''s');
SELECT on_hashtext(E'a\tb');
SELECT on_printed(007);
SELECT on_printed(-7);
SELECT on_printed(' +8 ');
SELECT on_uuid('{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}');
-- params: ["user3"]
SELECT on_hashtext($1);
-- params: [null]
SELECT on_hashtext($1);
SELECT on_hashtext(NULL);
SELECT on_lower(NULL);

-- case: hash functions
-- ordered
SELECT * FROM on_many('{3,0,1,7}');
SELECT * FROM on_many('{}');
SELECT * FROM on_many('{1,NULL}');
SELECT on_many_one('{6}');
SELECT on_many_one('{1,1}');
SELECT on_many_one('{}');
SELECT on_missing('a');
SELECT on_unnamed('a');
SELECT on_remote_hash('user1'), on_remote_hash('user2');
SELECT on_itself(1);
SELECT own_path(1), current_setting('search_path');

-- case: clusters that are not valid
SELECT on_all('unknown');
SELECT on_all(NULL);
SELECT on_all('uneven');
SELECT on_all('empty');
SELECT on_all('holed');
SELECT on_all('unversioned');
SELECT on_all('odd_option');
SELECT on_all('odd_user') FROM generate_series(1, 2);
SELECT on_all('null_option');
SELECT on_all('unmapped');
BEGIN;
DROP FUNCTION plproxy.get_cluster_config;
SELECT on_all('four');
ROLLBACK;

-- case: clusters are cached by version
SELECT on_all('moving');
UPDATE plproxy.clusters SET parts = '{2,3}' WHERE name = 'moving';
SELECT on_all('moving');
UPDATE plproxy.clusters SET version = 2 WHERE name = 'moving';
SELECT on_all('moving');
BEGIN;
UPDATE plproxy.clusters SET parts = '{1}', version = 3 WHERE name = 'moving';
SELECT on_all('moving');
ROLLBACK;
SELECT on_all('moving');
UPDATE plproxy.clusters SET parts = '{0}', version = 1 WHERE name = 'moving';
SELECT on_all('moving');

-- case: servers change
CREATE SERVER one FOREIGN DATA WRAPPER plproxy OPTIONS (p0 '@3@');
CREATE USER MAPPING FOR CURRENT_USER SERVER one;
SELECT on_all('one'), who('one');
ALTER SERVER one OPTIONS (ADD p1 '@2@');
SELECT on_all('one');
ALTER USER MAPPING FOR CURRENT_USER SERVER one OPTIONS (ADD user 'proxy_bob');
SELECT who('one');
DROP SERVER one CASCADE;
SELECT on_all('one');

-- case: split
SELECT * FROM split_hash('{user1,user2,user3,user4,user5,"a,b","q\"\\","NULL",""," "}', '{1,2,3,4,5,6,7,8,NULL,10}', '{x,y}');
SELECT * FROM split_hash(ARRAY['a', 'b'], '[5:6]={1,2}', NULL);
SELECT * FROM split_argument('{0,1,2,3,7,-1}', 'tag', '{1.5,2,3,4,5,6}');
SELECT * FROM split_function('{0,2}', '{(1,1),(0,0);(2,2),(1,1)}', ARRAY[(1, 'a b'), (NULL, '"')]::pair[]);
SELECT * FROM split_definer('{a,bb,"c,",""}');
SELECT * FROM split_remote('{user1,user2,user3}');
SELECT * FROM split_all('{a,b}');
SELECT * FROM split_number('{a,NULL}');
SELECT count(DISTINCT part), count(*), sum(n) FROM split_any(ARRAY(SELECT generate_series(1, 200)));
SELECT * FROM split_connect('{a,b}');
SELECT split_one('{1,5}'), split_none(2);
-- params: ["{user1,user2}", "{1,2}"]
SELECT * FROM split_hash($1, $2, NULL);

-- case: split of nothing, and of what cannot be
SELECT * FROM split_hash('{}', '{}', '{x}');
SELECT * FROM split_hash(NULL, '{}', '{x}');
SELECT * FROM split_all('{}');
SELECT * FROM split_hash('{a}', '{1,2}', NULL);
SELECT * FROM split_hash('{a}', NULL, NULL);
SELECT * FROM split_hash('{{a},{b}}', '{1,2}', NULL);
SELECT * FROM split_hash('{a,NULL}', '{1,2}', NULL);
SELECT split_one('{1,2}');
SELECT split_one('{}');

-- case: roles
SET ROLE proxy_alice;
-- The real one heeds default_user only from its second call on.
SELECT who('by_session') IS NULL;
SELECT who('one'), who('by_session'), who('served'), who_defines('one'), who_defines('served');
SELECT private();
SELECT private() FROM generate_series(1, 0);
SELECT who('served_three');
SET ROLE proxy_bob;
SELECT who('served');
SELECT alice_defines('four', 0), alice_defines('four', 1), alice_defines('served', 0), alice_defines('by_session', 0);
SELECT alice_defines('served_three', 0);
RESET ROLE;
GRANT EXECUTE ON FUNCTION private TO proxy_bob;
SET SESSION AUTHORIZATION proxy_bob;
SELECT private(), who('by_session');
RESET SESSION AUTHORIZATION;
REVOKE EXECUTE ON FUNCTION private FROM proxy_bob;
SET ROLE proxy_bob;
SELECT private();
