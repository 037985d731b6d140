import psycopg

assert psycopg.pq.__impl__ == "python"
with psycopg.connect(dbname="postgres", user="ada") as connection:
    connection.execute("create temporary table stock (name text, count int)")
    with connection.cursor().copy("copy stock from stdin") as copy:
        for row in [("Käse", 3), ("Käse", 4), ("tea", 1)]:
            copy.write_row(row)
    rows = connection.execute("select name, sum(count) from stock group by 1 order by 2")
    assert rows.fetchall() == [("tea", 1), ("Käse", 7)]
