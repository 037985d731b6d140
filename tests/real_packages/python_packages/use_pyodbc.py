import os

import pyodbc

login = f"Driver=psqlodbcw.so;Server={os.environ['PGHOST']};Database=postgres;UID=ada"
cursor = pyodbc.connect(login).cursor()
cursor.execute("create temporary table stock (name text, count int)")
cursor.executemany("insert into stock values (?, ?)", [("Käse", 3), ("Käse", 4), ("tea", 1)])
rows = cursor.execute("select name, sum(count) from stock group by 1 order by 2").fetchall()
assert [tuple(row) for row in rows] == [("tea", 1), ("Käse", 7)]
