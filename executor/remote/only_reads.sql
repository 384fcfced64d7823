-- Whether the query $1 surely only reads, and leaves nothing in the session. It goes by the words in the query and in
-- the functions that those may name, wherever a word stands, and so errs on the side of no.
WITH RECURSIVE word (word) AS (
    SELECT NULL::name
    UNION
    SELECT spelling::name
    FROM word,
         LATERAL (SELECT $1::text WHERE word IS NULL UNION ALL SELECT prosrc FROM pg_proc WHERE proname = word AND oid >= 16384) code (text),
         regexp_matches(regexp_replace(text, '"(\w+)"', ' \1 ', 'g'), '"|[^[:space:][:punct:]]*(?:[_$][^[:space:][:punct:]]*)*', 'g') match,
         unnest(ARRAY[match[1], lower(match[1])]) spelling
    WHERE spelling <> ''
)
SELECT NOT EXISTS (
    SELECT FROM word
    WHERE word::text ~ '^(["]|set|reset|discard|execute|prepare|deallocate|call|do|load|(un)?listen|notify|hold|lock|share|others|'
                       'insert|update|delete|merge|truncate|copy|create|alter|drop|analy[sz]e|(txid|pg_current_xact)_.*)$'
       OR (SELECT bool_or(CASE WHEN p.oid < 16384 THEN p.provolatile = 'v'
                               ELSE l.lanname NOT IN ('sql', 'plpgsql') OR p.prosqlbody IS NOT NULL OR p.pronargdefaults > 0 END)
           FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang WHERE p.proname = word)
       OR (SELECT bool_or(relkind IN ('v', 'f') OR relrowsecurity) FROM pg_class WHERE relname = word AND oid >= 16384)
) AND NOT EXISTS (
    SELECT FROM pg_proc
    WHERE provolatile = 'v' AND oid IN (SELECT oprcode FROM pg_operator WHERE oid >= 16384 UNION ALL SELECT castfunc FROM pg_cast WHERE oid >= 16384))
