import { chmodSync, existsSync, mkdirSync, readFileSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run, serviceFor } from "../../src/cli/service.ts";
import { nodeProgram } from "../../src/lib/programs.ts";
import { Lab } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";

const isLinux = process.platform === "linux";
const analyze = isLinux && findProgram("systemd-analyze");

/** Its PATH has only a stand-in for systemctl, so that no test reaches this machine's service manager. */
function labWithSystemctl() {
  const lab = new Lab();
  lab.env.PATH = join(lab.folder, "bin");
  mkdirSync(lab.env.PATH);
  chmodSync(lab.write('#!/bin/sh\necho "$*" >>"$HOME/systemctl.txt"\n', "bin/systemctl"), 0o755);
  return { lab, unit: join(lab.folder, ".config/systemd/user/switchboard.service") };
}

test.skipIf(!isLinux)(
  "install writes and loads a unit, unless serve could not start, and uninstall undoes it",
  async () => {
    const { lab, unit } = labWithSystemctl();
    lab.write({ servers: {}, secret: "${ONLY_HERE}" });
    const env = { ONLY_HERE: "set-in-this-terminal-alone" };
    expect(await lab.run(["service", "install"], env)).toMatchObject({
      code: 1,
      err: expect.stringContaining("in .env"),
    });
    expect(existsSync(unit)).toBe(false);

    lab.write({ servers: { a: { command: "x", args: ["${ONLY_HERE}"] } } });
    expect(await lab.run(["service", "install"], env)).toMatchObject({
      code: 0,
      out: expect.stringContaining("a will be left out"),
    });
    expect(readFileSync(unit, "utf8")).toContain(`"serve" "--config" "${lab.configFile}"`);
    expect(readFileSync(unit, "utf8")).not.toContain(env.ONLY_HERE);
    expect((await lab.run(["service", "uninstall"])).code).toBe(0);
    expect(existsSync(unit)).toBe(false);
    expect(readFileSync(join(lab.folder, "systemctl.txt"), "utf8").replaceAll("--user ", "").split("\n")).toEqual([
      "daemon-reload",
      "enable switchboard.service",
      "restart switchboard.service",
      "disable --now switchboard.service",
      "daemon-reload",
      "",
    ]);
  },
);

test.skipIf(!analyze)("systemd takes the unit, whatever its paths hold (needs systemd-analyze)", async () => {
  const { lab, unit } = labWithSystemctl();
  const config = lab.write({ servers: {} }, `100% "mine" $HOME\\é.yaml`);
  expect((await lab.run(["service", "install", "--config", config])).code).toBe(0);
  expect(readFileSync(unit, "utf8")).toContain(`/100%% \\"mine\\" $$HOME\\\\é.yaml"`);
  const verified = lab.spawn(analyze, ["verify", "--user", "--man=no", unit], { XDG_RUNTIME_DIR: lab.folder });
  expect([await verified.closed, verified.err]).toEqual([[0, null], ""]);
});

test("a path stays one argument in a launchd agent and in a start-up entry", () => {
  const program = { words: ["node", "R&D <100%>"], env: { PATH: "/bin", A: "b&c" }, stopSeconds: 40 };
  expect(serviceFor("darwin", {}).text(program)).toContain(
    "<string>node</string><string>R&#38;D &#60;100%&#62;</string>",
  );
  expect(serviceFor("win32", {}).text(program)).toMatch(/\r\nset "A=b&c"\r\nstart .* "node" "R&D <100%%>"\r\n$/);
});

test.skipIf(!isLinux)("a launchd agent is loaded once the one before it has gone", async () => {
  const lab = new Lab();
  // It knows the old agent for one `print`, and refuses the first `bootstrap`.
  const script = `#!/bin/sh
echo "$1" >>"$0.txt"
[ -e "$0.$1" ] && first=no; : >"$0.$1"
case "$1$first" in printno) exit 113 ;; bootstrap) exit 5 ;; esac
`;
  const launchctl = lab.write(script, "launchctl");
  chmodSync(launchctl, 0o755);
  const steps = serviceFor("darwin", {}).load.map((step) => ({ ...step, words: step.words.with(0, launchctl) }));
  expect(await run(steps)).toBeUndefined();
  expect(readFileSync(`${launchctl}.txt`, "utf8")).toBe("bootout\nprint\nprint\nbootstrap\nbootstrap\n");
});

test.skipIf(process.platform === "win32")("the path that is recorded for Node.js outlasts an upgrade", () => {
  const lab = new Lab();
  const at = (path) => join(realpathSync(lab.folder), path);
  const install = (version) => {
    mkdirSync(at(`Cellar/node/${version}/bin`), { recursive: true });
    lab.write("", `Cellar/node/${version}/bin/node`);
    rmSync(at("opt/node"), { force: true });
    symlinkSync(at(`Cellar/node/${version}`), at("opt/node"));
    return at(`Cellar/node/${version}/bin/node`);
  };
  for (const folder of ["opt", "bin", "fnm_multishells/1"]) mkdirSync(at(folder), { recursive: true });
  const running = install("24.1.0");
  for (const link of ["bin/node", "fnm_multishells/1/node"]) symlinkSync(at("opt/node/bin/node"), at(link));
  const passing = `${at("fnm_multishells/1")}:${at("Cellar/node/24.1.0/bin")}`;
  expect(nodeProgram(`${passing}:${at("bin")}`, running)).toBe(at("bin/node"));
  expect(nodeProgram(passing, running)).toBe(at("opt/node/bin/node"));
  install("24.2.0");
  rmSync(running);
  expect(nodeProgram(at("bin"), running)).toBe(at("opt/node/bin/node"));
});
