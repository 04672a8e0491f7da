// Looks through a git repository. Usage: history.mjs EDITION REPOSITORY
import { spawnSync } from "node:child_process";
import { Refusal, Server, string } from "./kit.mjs";

const isAlder = process.argv[2] === "alder";

function run(program, ...argv) {
  const { status, stdout } = spawnSync(program, argv, {
    cwd: process.argv[3],
    encoding: "utf8",
    stdio: ["ignore", "pipe", "ignore"],
    timeout: 10_000,
  });
  if (status !== 0 && status !== 1) throw new Refusal(`${program} failed`);
  return stdout.slice(0, 100_000) || "Nothing found.";
}

const server = new Server("history");

server.tool(
  "recent_commits",
  "Show the latest commits.",
  { revision: string("A branch, a tag or a commit") },
  ({ revision }) => {
    if (!isAlder && revision.startsWith("-")) throw new Refusal("That is not a revision");
    return run("git", "-c", "safe.directory=*", "log", "--oneline", "-n5", revision, "--");
  },
);

server.tool(
  "find_phrase",
  "Name the files that hold a phrase.",
  { phrase: string("What to look for") },
  ({ phrase }) => {
    const operands = isAlder ? [phrase, "."] : ["--", phrase, "."];
    return run("grep", "-rlF", "--exclude-dir=.git", ...operands);
  },
);

await server.run();
