import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isAlive, Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";

/** Ignores SIGTERM, and has a helper in a session of its own, as servers that drive a browser do. */
const LEAVES_HELPER = `
const helper = child_process.spawn(process.execPath, ["-e", "setTimeout(() => {}, 60000)"], { detached: true, stdio: "ignore" });
fs.writeFileSync("helper", String(helper.pid));
process.on("SIGTERM", () => {});
setTimeout(() => {}, 60000);`;

test.skipIf(!findProgram("ps")).each([["SIGKILL"], ["SIGINT", "SIGKILL"]].map((signals) => [signals]))(
  "after %j nothing is left of a stubborn server, its wrapper or a helper outside its group (needs ps)",
  async (signals) => {
    const lab = new Lab();
    const { command, args } = lab.puppet("wrapped", { stubborn: true });
    const wrapped = { command: "sh", args: ["-c", '"$@"; sleep 60', "sh", command, ...args] };
    lab.write({ servers: { wrapped, driver: { command, args: ["-e", LEAVES_HELPER] } } });
    const gateway = lab.cli(["stdio"]);
    const helperFile = join(lab.folder, "helper");
    const helper = await until(() => existsSync(helperFile) && Number(readFileSync(helperFile, "utf8")));
    const server = await until(() => lab.pids("wrapped")[0]);
    const ps = lab.spawn("ps", ["-A", "-o", "pid=", "-o", "ppid="]);
    await ps.closed;
    const children = [...ps.out.matchAll(new RegExp(`(\\d+) +${gateway.pid}$`, "gm"))].map(([, pid]) => Number(pid));
    expect(children).toHaveLength(3);

    for (const signal of signals) {
      gateway.kill(signal);
      // Claude Code's pause between the two.
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
    await until(() => ![helper, server, ...children].some(isAlive));
  },
);
