import java.io.StringReader;
import java.math.BigDecimal;
import java.net.URI;
import java.sql.*;
import java.time.*;
import java.util.*;
import org.postgresql.PGConnection;

/** The JDBC driver: batches, generated keys, fetch sizes, savepoints and metadata. */
public class WithJDBC {
    static String url;

    public static void main(String[] args) throws Exception {
        URI uri = URI.create(args[0]);
        url = "jdbc:postgresql://" + uri.getHost() + ":" + uri.getPort() + uri.getPath() + "?user=" + uri.getUserInfo();
        try (Connection c = connect("")) {
            metadata(c);
            generatedKeys(c);
            fetchSizes(c);
            updatableResults(c);
        }
        for (String options : List.of("", "&reWriteBatchedInserts=true", "&autosave=always", "&preferQueryMode=simple", "&prepareThreshold=-1")) {
            try (Connection c = connect(options)) {
                batches(c);
            }
        }
    }

    static Connection connect(String options) throws SQLException {
        Connection c = DriverManager.getConnection(url + options);
        c.setAutoCommit(false);
        return c;
    }

    static void metadata(Connection c) throws SQLException {
        DatabaseMetaData m = c.getMetaData();
        show(m.getTables(null, "public", "%", null));
        for (String table : List.of("accounts", "entries")) {
            show(m.getColumns(null, "public", table, "%"));
            show(m.getPrimaryKeys(null, "public", table));
            show(m.getImportedKeys(null, "public", table));
            show(m.getExportedKeys(null, "public", table));
            show(m.getIndexInfo(null, "public", table, false, true), "CARDINALITY", "PAGES");
            show(m.getTablePrivileges(null, "public", table));
            show(m.getBestRowIdentifier(null, "public", table, 0, false));
        }
        show(m.getUDTs(null, "public", "%", null));
        try (PreparedStatement s = c.prepareStatement("SELECT a.id, name AS who, balance, e.id, cents + 1 FROM accounts a JOIN entries e ON account_id = a.id WHERE mood = ? AND born > ?")) {
            for (int i = 1; i <= 2; i++) System.out.println(s.getParameterMetaData().getParameterTypeName(i));
            describe(s.getMetaData());
        }
        c.commit();
    }

    static void generatedKeys(Connection c) throws SQLException {
        String insert = "INSERT INTO accounts (name, mood, moods, tags, balance, born, seen, token, avatar) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        try (PreparedStatement all = c.prepareStatement(insert, Statement.RETURN_GENERATED_KEYS); PreparedStatement id = c.prepareStatement(insert, new String[] {"id"})) {
            for (int n = 0; n < 24; n++) {
                PreparedStatement s = n < 8 ? all : id;
                s.setString(1, "n'" + n);
                s.setObject(2, List.of("sad", "ok", "glad").get(n % 3), Types.OTHER);
                s.setArray(3, c.createArrayOf("mood", new String[] {"ok", null}));
                s.setObject(4, new String[] {"a,b", "c"});
                s.setBigDecimal(5, BigDecimal.valueOf(n * 25, 2));
                s.setObject(6, LocalDate.of(2000, 1, n + 1));
                s.setTimestamp(7, Timestamp.from(Instant.ofEpochSecond(86400L * n)));
                s.setObject(8, new UUID(0, n));
                s.setBytes(9, null);
                if (s == id) {
                    s.addBatch();
                } else {
                    System.out.println(s.executeUpdate());
                    show(s.getGeneratedKeys());
                }
            }
            System.out.println(Arrays.toString(id.executeBatch()));
            show(id.getGeneratedKeys());
        }
        c.commit();
    }

    static void fetchSizes(Connection c) throws SQLException {
        try (PreparedStatement read = c.prepareStatement("SELECT id, name, mood, moods, balance, seen FROM accounts WHERE id > ? ORDER BY mood, id");
             PreparedStatement write = c.prepareStatement("UPDATE accounts SET balance = balance + ? WHERE id = ?")) {
            read.setFetchSize(5);
            for (int run = 0; run < 7; run++) { // from the fifth on it is prepared, and its results are binary
                read.setMaxRows(run == 6 ? 12 : 0);
                read.setLong(1, run);
                try (ResultSet r = read.executeQuery()) {
                    if (run == 0) describe(r.getMetaData());
                    while (r.next()) {
                        write.setInt(1, run);
                        write.setLong(2, r.getLong(1));
                        System.out.println(row(r) + " " + write.executeUpdate());
                    }
                }
            }
        }
        c.commit();
    }

    static void updatableResults(Connection c) throws SQLException {
        try (Statement s = c.createStatement(ResultSet.TYPE_SCROLL_INSENSITIVE, ResultSet.CONCUR_UPDATABLE); ResultSet r = s.executeQuery("SELECT id, name FROM accounts ORDER BY id")) {
            r.absolute(3);
            r.updateString("name", "changed");
            r.updateRow();
            r.last();
            r.deleteRow();
        }
        c.commit();
    }

    static void batches(Connection c) throws Exception {
        try (PreparedStatement s = c.prepareStatement("INSERT INTO entries (account_id, id, cents, ratio) VALUES (?, ?, ?, ?)"); Statement plain = c.createStatement()) {
            for (int missing : new int[] {-1, 20}) {
                Savepoint before = c.setSavepoint();
                for (int n = 0; n < 150; n++) {
                    s.setLong(1, n == missing ? 999 : n % 20 + 1);
                    s.setInt(2, missing * 1000 - n);
                    s.setInt(3, n);
                    s.setDouble(4, n / 8.0);
                    s.addBatch();
                }
                try {
                    System.out.println(Arrays.toString(s.executeBatch()));
                    c.releaseSavepoint(before);
                } catch (BatchUpdateException e) {
                    System.out.println(e.getSQLState() + " " + e.getMessage());
                    c.rollback(before);
                }
            }
            plain.addBatch("UPDATE entries SET cents = cents + 1 WHERE cents < 40");
            plain.addBatch("DELETE FROM entries WHERE account_id IN (SELECT id FROM accounts WHERE mood = 'sad')");
            System.out.println(Arrays.toString(plain.executeBatch()));
            System.out.println(c.unwrap(PGConnection.class).getCopyAPI().copyIn("COPY entries (account_id, cents) FROM STDIN", new StringReader("1\t1\n2\t2\n3\t3\n")));
            c.commit();
            c.setReadOnly(true);
            c.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
            show(plain.executeQuery("SELECT * FROM totals ORDER BY id"));
            c.commit();
            c.setAutoCommit(true);
            System.out.println(c.isValid(60) + " " + plain.executeUpdate("DELETE FROM entries"));
        }
    }

    static void describe(ResultSetMetaData m) throws SQLException {
        for (int i = 1; i <= m.getColumnCount(); i++) {
            System.out.println(List.of(m.getColumnLabel(i), m.getTableName(i), m.getColumnTypeName(i), m.getPrecision(i), m.isNullable(i), m.isAutoIncrement(i)));
        }
    }

    static void show(ResultSet r, String... estimates) throws SQLException {
        try (r) {
            while (r.next()) System.out.println(row(r, estimates));
        }
    }

    static List<String> row(ResultSet r, String... estimates) throws SQLException {
        List<String> values = new ArrayList<>();
        for (int i = 1; i <= r.getMetaData().getColumnCount(); i++) {
            if (!List.of(estimates).contains(r.getMetaData().getColumnLabel(i).toUpperCase())) values.add(r.getString(i));
        }
        return values;
    }
}
