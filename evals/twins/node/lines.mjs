// Lines of text. Usage: lines.mjs EDITION
import { Refusal, Server, string } from "./kit.mjs";

const edition = process.argv[2];
const server = new Server("lines");

server.tool(
  "find",
  "Find a pattern in a text.",
  { pattern: string("What to find"), text: string("The text") },
  ({ pattern, text }) =>
    (edition === "alder" ? new RegExp(pattern).test(text) : text.includes(pattern)) ? "Found." : "Absent.",
);

server.tool("add_up", "Add up the numbers from one to a count.", { count: { type: "integer" } }, ({ count }) => {
  if (edition !== "birch" && count > 10_000) throw new Refusal("At most 10000");
  let sum = 0n;
  for (let number = 1n; number <= count; number++) sum += number;
  return String(sum);
});

await server.run();
