// Just enough of PostgreSQL's simple query protocol, for a server that trusts its user.
import { connect } from "node:net";
import { Refusal } from "./kit.mjs";

function framed(type, body) {
  const length = Buffer.alloc(4);
  length.writeInt32BE(Buffer.byteLength(body) + 4);
  return Buffer.concat([Buffer.from(type), length, Buffer.from(body)]);
}

function row(body) {
  const values = [];
  for (let at = 2; at < body.length; ) {
    const size = Math.max(body.readInt32BE(at), 0);
    values.push(body.toString("utf8", at + 4, (at += 4 + size)));
  }
  return values;
}

/** Gives a function that runs SQL and returns the rows of all its statements. */
export async function open(user) {
  const socket = connect(5432, "127.0.0.1").unref();
  const chunks = socket[Symbol.asyncIterator]();
  let buffer = Buffer.alloc(0);

  async function exchange(message) {
    socket.ref().write(message);
    const rows = [];
    let error;
    for (;;) {
      while (buffer.length < 5 || buffer.length <= buffer.readInt32BE(1)) {
        buffer = Buffer.concat([buffer, (await chunks.next()).value]);
      }
      const [type, end] = [buffer.toString("latin1", 0, 1), buffer.readInt32BE(1) + 1];
      const body = buffer.subarray(5, end);
      buffer = buffer.subarray(end);
      if (type === "D") rows.push(row(body));
      if (type === "E") error = /\0M([^\0]*)/.exec(body.toString())[1];
      if (type === "Z" || (error && message[0] === 0)) break;
    }
    socket.unref();
    if (error) throw new Refusal(error);
    return rows;
  }

  await exchange(framed("", `\0\x03\0\0user\0${user}\0database\0postgres\0\0`));
  return (sql) => exchange(framed("Q", `${sql.replaceAll("\0", "")}\0`));
}
