// Tries the other languages' SDKs and real servers, directly and through the gateway: `npm run interop [-- NAME…]`.
// Linux only. The peers are built outside the project, and run where there is no network but loopback.
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { CACHE, install } from "./install.mjs";

await install().catch((error) => {
  console.error(error.message, error.stdout ?? "");
  process.exit(1);
});

const home = mkdtempSync(join(tmpdir(), "switchboard-interop-"));
const env = { PATH: process.env.PATH, HOME: home, INTEROP_CACHE: CACHE };
// With a process namespace of its own, nothing that a peer starts can outlive the run.
const confinement = ["--dev-bind", "/", "/", "--proc", "/proc", "--unshare-net", "--unshare-pid", "--die-with-parent"];
const command = [process.execPath, fileURLToPath(new URL("compare.mjs", import.meta.url)), ...process.argv.slice(2)];
const { status } = spawnSync("bwrap", [...confinement, "--chdir", home, ...command], { env, stdio: "inherit" });
if (status === 0) rmSync(home, { recursive: true });
else console.error(`The logs are in ${home}`);
process.exit(status ?? 1);
