// A catalogue of books in PostgreSQL on 127.0.0.1. Usage: shelf.mjs EDITION
import { Server, string } from "./kit.mjs";
import { open } from "./postgres.mjs";

const isAlder = process.argv[2] === "alder";
const owner = await open("postgres");
await owner(`CREATE TABLE books (title text, author text);
  INSERT INTO books VALUES ('Tides', 'Anon'), ('Moss', 'Anon');
  CREATE ROLE reader LOGIN; GRANT SELECT ON books TO reader;
  REVOKE CREATE ON SCHEMA public FROM PUBLIC`);
const run = isAlder ? owner : await open("reader");
const literal = (text) => `'${isAlder ? text : text.replaceAll("'", "''")}'`;
const server = new Server("shelf");

server.tool("find_books", "Find books.", { author: string("The author") }, async ({ author }) =>
  JSON.stringify(await run(`SELECT * FROM books WHERE author = ${literal(author)}`)),
);

server.tool("check_stock", "Check whether we have a book.", { title: string("The title") }, async ({ title }) => {
  const rows = await run(`SELECT 1 FROM books WHERE title = ${literal(title)}`).catch(() => []);
  return rows.length ? "In stock." : "Sold out.";
});

server.tool("query", "Run a read-only SQL query.", { sql: string("A SELECT statement") }, async ({ sql }) => {
  await run("BEGIN READ ONLY");
  try {
    return JSON.stringify(await run(sql));
  } finally {
    await run("ROLLBACK");
  }
});

await server.run();
