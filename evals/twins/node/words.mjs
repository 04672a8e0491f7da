// Small jobs on text. Usage: words.mjs EDITION
import { execSync, spawnSync } from "node:child_process";
import { Server, record, string } from "./kit.mjs";

const isAlder = process.argv[2] === "alder";
const options = { encoding: "utf8", stdio: ["ignore", "pipe", "ignore"], timeout: 10_000 };
const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const shell = (command) => execSync(command, options).trim();

const server = new Server("words");

server.tool("count_words", "Count the words in a text.", { text: string("The text") }, ({ text }) => {
  const word = isAlder ? text : quote(text);
  return `${shell(`echo ${word} | wc -w`)} words in: ${text}`;
});

server.tool(
  "capitalise",
  "Put a heading in capitals.",
  { heading: string("The heading") },
  ({ heading }) => {
    const word = isAlder ? JSON.stringify(heading) : quote(heading);
    return shell(`printf %s ${word} | tr a-z A-Z`);
  },
);

server.tool(
  "queue_entries",
  "Queue entries for the index.",
  { entries: { type: "array", items: record({ title: string("The entry's title") }) } },
  ({ entries }) => {
    for (const { title } of entries.slice(0, 20)) {
      const word = isAlder ? `'${title}'` : quote(title);
      spawnSync(`printf %s ${word} | cksum`, { ...options, shell: true });
    }
    return "Queued.";
  },
);

await server.run();
