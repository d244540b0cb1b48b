// What a command costs from its launch, in CPU time beside `node -e 0`.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { modernHost } from "./hosts.mjs";
import { alternate, load, row } from "./measure.mjs";
import { untilListed } from "./scale.mjs";
import { CLI, echoServer, PLACE, startGateway, stop } from "./subjects.mjs";

const STARTER = fileURLToPath(new URL("../../gateway.yaml", import.meta.url));
/** The system counts an ended process's CPU time in steps of 10 ms, so each measurement is of several runs. */
const RUNS = 3;
const HISTORY = join(PLACE.env.HOME, ".local/state/switchboard/history");

const bytesIn = (folder) =>
  readdirSync(folder, { recursive: true }).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0);

function endedChildrenMicros() {
  const [user, system] = readFileSync("/proc/self/stat", "utf8").split(") ")[1].split(" ").slice(13, 15);
  return (Number(user) + Number(system)) * 10_000;
}

/** Measures a command to its end, with the processes that it has waited for. */
const toEnd =
  (...args) =>
  () => {
    const before = endedChildrenMicros();
    for (let run = 0; run < RUNS; run++) {
      const { status, stderr } = spawnSync(process.execPath, args, PLACE);
      if (status !== 0) throw new Error(`${args.join(" ")} failed: ${stderr}`);
    }
    return { cpu: (endedChildrenMicros() - before) / RUNS };
  };

async function report(measurements) {
  const figures = await alternate({ node: toEnd("-e", "0"), ...measurements });
  for (const label of Object.keys(measurements)) {
    const kb = figures.of(label, "kb");
    const memory = kb ? `, ${(kb / 1024).toFixed(0)} MB` : "";
    row(
      label,
      `${figures.ratio(label, "node")} times \`node -e 0\` (${(figures.of(label) / 1000).toFixed(0)} ms)${memory}`,
    );
  }
}

export async function commands() {
  const subject = await startGateway({ servers: { a: echoServer() }, history: { size: "200MB" } });
  const { url, file } = subject;
  await report({
    "`status`": toEnd(CLI, "status"),
    "`logs`": toEnd(CLI, "logs"),
    "`approvals`": toEnd(CLI, "approvals"),
    "`call --url`": toEnd(CLI, "call", "a__echo", '{"text":"a"}', "--url", url),
    "The bridge, to its first list": () => untilListed([CLI, "stdio", "--url", url]),
    "`stdio`, to its first list": () => untilListed([CLI, "stdio", "--config", file]),
    "The starter config with both its servers, in `check`": toEnd(CLI, "check", "--config", STARTER),
  });
  while (bytesIn(HISTORY) < 1e8) await load({ subject, host: modernHost(url), calls: 10_000 });
  await stop();
  await report({ "`history --failed`, on 100 MB": toEnd(CLI, "history", "--failed") });
}
