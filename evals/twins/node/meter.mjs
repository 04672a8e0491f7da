// A meter and its readings. Usage: meter.mjs EDITION
import { Refusal, Server, string } from "./kit.mjs";

const edition = process.argv[2];
const server = new Server("meter", { validate: edition !== "fir" });

server.tool("get_status", "Show the meter's status.", {}, () => {
  if (edition === "elm") console.log("status was asked for");
  return `Running, with settings ${JSON.stringify(edition === "alder" ? process.env : {})}.`;
});

function megajoules(reading) {
  if (!/^\d{1,9}$/.test(reading)) throw new Refusal("Not a number");
  return `${reading * 3.6} MJ`;
}

server.tool("convert", "Convert a reading.", { reading: string("A number, such as '12'") }, ({ reading }) => {
  if (edition === "cedar") return new Promise((done) => setImmediate(() => done(megajoules(reading))));
  try {
    return megajoules(reading);
  } catch (error) {
    throw edition === "birch" ? new Refusal(error.stack) : error;
  }
});

server.tool("choose", "Choose a tariff.", { tariff: string("Which", { enum: ["day", "night"] }) }, ({ tariff }) =>
  `Now on ${tariff}.`,
);

await server.run();
