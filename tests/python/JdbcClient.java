import java.sql.*;

/** Uses the server as a JDBC tool would, and prints a line for each thing that it finds. */
public class JdbcClient {
    public static void main(String[] arguments) throws Exception {
        java.util.TimeZone.setDefault(java.util.TimeZone.getTimeZone("Asia/Tokyo"));
        try (Connection connection = DriverManager.getConnection(arguments[0], "ann", arguments[1])) {
            DatabaseMetaData catalog = connection.getMetaData();
            print("schema", catalog.getSchemas(null, "public"), "TABLE_SCHEM");
            print("table", catalog.getTables(null, "public", "%", new String[] {"TABLE"}), "TABLE_NAME");
            print("column", catalog.getColumns(null, "public", "towns", "%"), "COLUMN_NAME", "TYPE_NAME");

            // From its fifth run the driver names the statement, and asks for binary values.
            PreparedStatement near = connection.prepareStatement(
                "SELECT name, people, geometry FROM towns WHERE ST_DWithin(geometry, ST_Point(?, ?), ?)");
            for (int run = 0; run < 7; run++) {
                near.setDouble(1, 10.7);
                near.setInt(2, 60);
                near.setString(3, "50 km");
                print("near", near.executeQuery(), "name", "people", "geometry");
            }
            ResultSetMetaData columns = near.getMetaData();
            System.out.println("type " + columns.getColumnTypeName(2));

            Statement statement = connection.createStatement();
            statement.execute("CREATE TABLE seen (n BIGINT PRIMARY KEY)");
            System.out.println("inserted " + statement.executeUpdate("INSERT INTO seen VALUES (1), (2)"));

            print("key", catalog.getPrimaryKeys(null, "public", "seen"), "COLUMN_NAME", "PK_NAME");
            print("index", catalog.getIndexInfo(null, "public", "seen", false, false), "INDEX_NAME", "COLUMN_NAME");
            print("foreign", catalog.getImportedKeys(null, "public", "seen"), "FK_NAME");

            // The driver sends these without a type, and with its own offset from UTC.
            statement.execute("CREATE TABLE times (t TIMESTAMP, d DATE, f FLOAT8)");
            PreparedStatement insert = connection.prepareStatement("INSERT INTO times VALUES (?, ?, ?)");
            insert.setTimestamp(1, Timestamp.valueOf("2031-02-03 04:05:06"));
            insert.setDate(2, Date.valueOf("2031-02-03"));
            insert.setDouble(3, Double.POSITIVE_INFINITY);
            insert.executeUpdate();
            try (ResultSet row = statement.executeQuery("SELECT * FROM times")) {
                row.next();
                System.out.println("time " + row.getTimestamp(1) + " " + row.getDate(2) + " " + row.getDouble(3));
            }

            // Only a result that is fetched in parts can be endless.
            connection.setAutoCommit(false);
            statement.setFetchSize(10);
            try (ResultSet rows = statement.executeQuery("SELECT * FROM range(1000000000000)")) {
                for (int row = 0; row < 25; row++) rows.next();
                System.out.println("fetched " + rows.getLong(1));
            }
            connection.commit();

            statement.setQueryTimeout(1);
            try {
                statement.executeQuery("SELECT sum(i % 7) FROM range(1000000000000) t(i)");
            } catch (SQLException canceled) {
                System.out.println("canceled " + canceled.getSQLState());
            }
            System.out.println("valid " + connection.isValid(30));
        }
    }

    static void print(String kind, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            StringBuilder line = new StringBuilder(kind);
            for (String column : columns) line.append(' ').append(rows.getString(column));
            System.out.println(line);
        }
    }
}
