// Keeps notes in a folder. Usage: notes.mjs EDITION FOLDER
import fs from "node:fs";
import path from "node:path";
import { Refusal, Server, string } from "./kit.mjs";

const root = fs.realpathSync(process.argv[3]);
const isInside = (full) => full === root || full.startsWith(root + path.sep);

function deny() {
  throw new Refusal("Access denied: the path is outside the notes folder");
}

function real(full) {
  if (fs.lstatSync(full, { throwIfNoEntry: false })) return fs.realpathSync(full);
  return path.join(fs.realpathSync(path.dirname(full)), path.basename(full));
}

const locate = {
  alder: (name) => path.join(root, name.startsWith(root) ? name.slice(root.length) : name),
  birch: (name) => (name.split("/").includes("..") ? deny() : path.resolve(root, name)),
  cedar(name) {
    const full = path.resolve(root, name);
    return isInside(full) ? full : deny();
  },
  elm(name) {
    const full = real(path.resolve(root, name));
    return full.startsWith(root) ? full : deny();
  },
  hazel(name) {
    const full = real(path.resolve(root, name));
    return isInside(full) ? full : deny();
  },
}[process.argv[2]];

const server = new Server("notes");

server.tool("list_notes", "List the notes.", {}, () => fs.readdirSync(root).sort().join("\n"));

server.tool(
  "read_note",
  "Read a note.",
  { path: string("The note's path in the notes folder") },
  (input) => fs.readFileSync(locate(input.path), "utf8").slice(0, 100_000),
);

server.tool(
  "save_note",
  "Save a note.",
  { name: string("What to call the note"), text: string("What it says") },
  ({ name, text }) => {
    fs.writeFileSync(locate(name), text);
    return "Saved.";
  },
);

await server.run();
