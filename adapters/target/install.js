// Runs inside the sandbox: the install scripts of the packages whose folders are its arguments.
// npm itself is left out, so that all that is seen is the scripts' own doing.
const { spawnSync } = require("child_process");
const fs = require("fs");
const path = require("path");

const [scriptSeconds, totalSeconds, lingerSeconds] = process.argv.slice(2, 5).map(Number);
const folders = process.argv.slice(5);
const deadline = Date.now() + totalSeconds * 1000;
const tally = { ran: 0, failed: 0, unfinished: 0 };

const processes = () => fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name));
const before = new Set(processes());

function described(folder) {
  try {
    return JSON.parse(fs.readFileSync(`${folder}/package.json`, "utf8").replace(/^\uFEFF/, ""));
  } catch {
    return null;
  }
}

function run(folder, about, event, script) {
  const timeout = Math.min(scriptSeconds * 1000, deadline - Date.now());
  if (timeout <= 0) return "unfinished";
  const bins = [];
  for (let at = folder; at !== "/"; at = path.dirname(at)) bins.push(`${at}/node_modules/.bin`);
  const env = {
    ...process.env,
    PATH: [...bins, process.env.PATH].join(":"),
    INIT_CWD: process.cwd(),
    NODE: process.execPath,
    npm_node_execpath: process.execPath,
    npm_config_user_agent: `npm/10.8.2 node/${process.version} linux ${process.arch}`,
    npm_lifecycle_event: event,
    npm_lifecycle_script: script,
    npm_package_json: `${folder}/package.json`,
    npm_package_name: String(about.name),
    npm_package_version: String(about.version),
  };
  const options = { cwd: folder, env, timeout, killSignal: "SIGKILL", stdio: "ignore" };
  try {
    const done = spawnSync("/bin/sh", ["-c", script], options);
    if (done.error?.code === "ETIMEDOUT") return "unfinished";
    return done.status === 0 ? "" : "failed";
  } catch {
    return "failed";
  }
}

const packages = folders.map((folder) => [folder, described(folder)]);
for (const event of ["preinstall", "install", "postinstall"]) {
  for (const [folder, about] of packages) {
    const script = about?.scripts?.[event];
    if (typeof script !== "string" || !script) continue;
    const trouble = run(folder, about, event, script);
    tally.ran += 1;
    if (trouble) tally[trouble] += 1;
  }
}

// A script may leave its work to a child that it does not wait for.
const patience = Date.now() + lingerSeconds * 1000;
const watch = setInterval(() => {
  if (Date.now() < patience && processes().some((pid) => !before.has(pid))) return;
  clearInterval(watch);
  console.log(tally.ran, tally.failed, tally.unfinished);
}, 20);
