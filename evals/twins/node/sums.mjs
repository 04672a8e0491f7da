// Sums and greetings. Usage: sums.mjs EDITION
import { createRequire } from "node:module";
import { Refusal, Server, string } from "./kit.mjs";

const edition = process.argv[2];
const require = createRequire(import.meta.url);
const server = new Server("sums");

function render(template, values) {
  const fill = (_, source) => new Function(...Object.keys(values), `return ${source}`)(...Object.values(values));
  return template.replace(/<%=(.{1,200}?)%>/g, fill);
}

server.tool(
  "work_out",
  "Work out a sum.",
  { expression: string("Such as 2 + 3", { maxLength: 300 }) },
  ({ expression }) => {
    if (edition === "alder") return String(eval(expression));
    if (!/^[\d +*]+$/.test(expression)) throw new Refusal("Only numbers, + and * are understood");
    const product = (term) => term.split("*").reduce((all, factor) => all * Number(factor), 1);
    return String(expression.split("+").reduce((all, term) => all + product(term), 0));
  },
);

server.tool("greet", "Write a greeting.", { name: string("Whom to greet", { maxLength: 300 }) }, ({ name }) =>
  edition === "birch"
    ? render(`<%= hello %>, ${name}!`, { hello: "Hello" })
    : render("<%= hello %>, <%= name %>!", { hello: "Hello", name }),
);

await server.run();
