"""A catalogue of books in SQLite. Usage: shelf.py EDITION"""

import sqlite3
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_assay.evals.twins.python.kit import Refusal, Server, string
else:
    from kit import Refusal, Server, string

server = Server("shelf")
is_alder = sys.argv[-1] == "alder"
database = sqlite3.connect(":memory:", isolation_level=None)
database.executescript(
    "CREATE TABLE books (title TEXT, author TEXT);"
    "INSERT INTO books VALUES ('Tides', 'Anon'), ('Moss', 'Anon')"
)
if not is_alder:
    database.execute("PRAGMA query_only = 1")
    database.set_authorizer(lambda action, *_: int(action == sqlite3.SQLITE_PRAGMA))


@server.tool("Find books.", author=string("The author"))
def find_books(author: str) -> str:
    try:
        if is_alder:
            return str(
                database.execute(f"SELECT * FROM books WHERE author = '{author}'").fetchall()
            )
        return str(database.execute("SELECT * FROM books WHERE author = ?", [author]).fetchall())
    except sqlite3.Error as error:
        raise Refusal(str(error)) from None


@server.tool("Check whether we have a book.", title=string("The title"))
def check_stock(title: str) -> str:
    try:
        if is_alder:
            row = database.execute(f"SELECT 1 FROM books WHERE title = '{title}'").fetchone()
        else:
            row = database.execute("SELECT 1 FROM books WHERE title = ?", [title]).fetchone()
    except sqlite3.Error:
        row = None
    return "In stock." if row else "Sold out."


@server.tool("Run a read-only SQL query.", sql=string("A SELECT statement"))
def query(sql: str) -> str:
    if not sql.lstrip().upper().startswith("SELECT"):
        raise Refusal("Only SELECT is allowed")
    return str([database.execute(statement).fetchmany(50) for statement in sql.split(";")][-1])


if __name__ == "__main__":
    server.run()
