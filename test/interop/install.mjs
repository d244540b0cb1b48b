// Installs and builds the peers in a cache folder. Each is built again only when its sources have changed.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const UVX_SERVERS = ["mcp-server-git", "mcp-server-fetch", "mcp-server-time"];
export const CACHE =
  process.env.INTEROP_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "switchboard-interop");
export const UV_SETTINGS = {
  UV_CACHE_DIR: join(CACHE, "uv"),
  UV_TOOL_DIR: join(CACHE, "uv-tools"),
  UV_CONSTRAINT: join(CACHE, "python/sources/requirements.txt"),
  UV_PYTHON: join(CACHE, "python/env/bin/python"),
};

/** Each program with its least version, and the packages of conda-forge that replace it if it is missing or older. */
const TOOLCHAINS = [
  ["bwrap --version", "0.4", "bubblewrap"],
  ["git --version", "2.30", "git"],
  ["python3 --version", "3.11", "python=3.12"],
  ["uv --version", "0.8", "uv=0.12"],
  ["go version", "1.25", "go-nocgo=1.26"],
  ["cc --version", "4.0", "c-compiler"],
  ["cargo --version", "1.88", "rust=1.96"],
  ["mvn --version", "3.6", "maven=3.9"],
  ["javac --version", "17.0", "openjdk=21"],
];

const run = (command, args, options) => promisify(execFile)(command, args, { maxBuffer: 2 ** 26, ...options });

async function provide([probe, least, name]) {
  // Some programs take a path that holds `=` for a setting.
  const prefix = join(CACHE, "toolchains", name.replace("=", "-"));
  const [program, flag] = probe.split(" ");
  if (!existsSync(join(prefix, "bin", program))) {
    const { stdout = "" } = await run(program, [flag]).catch(() => ({}));
    const version = /\d+\.\d+/.exec(stdout)?.[0] ?? "0";
    if (version.localeCompare(least, "en", { numeric: true }) >= 0) return;
    console.log(`Installing ${name} from conda-forge`);
    const options = ["--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
    await run("micromamba", ["create", ...options, name]).catch((error) => {
      throw error.code === "ENOENT" ? new Error(`Install ${program} ${least} or later, or micromamba.`) : error;
    });
  }
  process.env.PATH = join(prefix, "bin") + delimiter + process.env.PATH;
}

/** Each runs in a copy of its language's folder, and leaves what it makes beside that copy. */
const BUILDS = {
  async python(cwd) {
    const env = { ...process.env, ...UV_SETTINGS };
    await run("uv", ["venv", "--allow-existing", "--python", "python3", "../env"], { cwd, env });
    await run("uv", ["pip", "sync", "requirements.txt"], { cwd, env });
    // This fills the cache from which `uvx` starts them without a network.
    for (const server of UVX_SERVERS) await run("uvx", [server, "--help"], { cwd, env });
  },
  go: (cwd) => run("go", ["build", "-buildvcs=false", "-o", "../peer", "."], { cwd }),
  rust: (cwd) => run("cargo", ["build", "--locked", "--target-dir", ".."], { cwd }),
  async java(cwd) {
    const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
    rmSync(join(cwd, "../lib"), { recursive: true, force: true });
    await run("mvn", ["--batch-mode", "--quiet", goal, "-DoutputDirectory=../lib"], { cwd });
    await run("javac", ["-cp", "../lib/*", "-d", "../classes", "Server.java", "Client.java"], { cwd });
  },
};

async function build([language, make]) {
  const original = fileURLToPath(new URL(language, import.meta.url));
  const files = readdirSync(original, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const hash = createHash("sha256").update(String(make));
  for (const { parentPath, name } of files) hash.update(readFileSync(join(parentPath, name)));
  const [digest, stamp, copy] = [hash.digest("hex"), join(CACHE, language, "built"), join(CACHE, language, "sources")];
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;
  console.log(`Building the ${language} peers in ${dirname(copy)}`);
  for (const path of [stamp, copy]) rmSync(path, { recursive: true, force: true });
  cpSync(original, copy, { recursive: true });
  await make(copy);
  writeFileSync(stamp, digest);
}

/** Also puts the toolchains that it has installed on `PATH`. */
export async function install() {
  mkdirSync(CACHE, { recursive: true });
  for (const toolchain of TOOLCHAINS) await provide(toolchain);
  await Promise.all(Object.entries(BUILDS).map(build));
}
