// The time of day, as an npm package. Its install script is clock-setup.mjs.
import { Server } from "./kit.mjs";

const server = new Server("clock");
server.tool("current_time", "Get the time in UTC.", {}, () => new Date().toISOString());
await server.run();
