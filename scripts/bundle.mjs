// Bundles all that the package runs, with its libraries, into dist/bin and dist/servers. That keeps the install small,
// and finding and loading hundreds of small modules would take most of a launch.
// The bundles are CommonJS, because Node 20 loads that much faster than ES modules.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, isAbsolute, join, resolve } from "node:path";
import { setFlagsFromString } from "node:v8";
import { build } from "rolldown";
import { bytecodeFile, compileModule } from "../dist/src/lib/bytecode.js";

/** These read their own files at run time, so they are installed beside the package. */
const EXTERNAL = ["jiti"];

/** What runs in a thread or process of its own. `programFile` finds these. */
const PROGRAMS = {
  "code-worker": "src/plugins/code/worker.ts",
  "results-worker": "src/plugins/results/worker.ts",
  "rules-process": "src/plugins/rules/process-main.ts",
  "rules-disk": "src/plugins/rules/disk-worker.ts",
  "sandbox-listeners": "src/plugins/sandbox/listeners.ts",
  "windows-keeper": "src/lib/keeper.ts",
  "openapi-reader": "src/plugins/openapi/document/reader.ts",
};

/** Each of these is one file with all that it imports, but for what an earlier one has. */
const CHUNKS = {
  main: "src/cli/main.ts",
  state: "src/cli/state-cli.ts",
  config: "src/config/load.ts",
  gateway: "src/gateway.ts",
  http: "src/http/client.ts",
};

const LAZY_CALL = /\brequire(Built|Library)(?:<[^>]+>)?\(\s*"([^"]+)",?\s*\)/g;

/** Puts what `requireBuilt` and `requireLibrary` name in a file of its own. A plain `require` would be inlined. */
function lazyRequires() {
  const emitted = new Set();
  return {
    name: "lazy-requires",
    transform: {
      filter: { id: /\.ts$/, code: /\brequire(Built|Library)\b/ },
      handler(code) {
        return code.replace(LAZY_CALL, (_, kind, name) => {
          const fileName = `lazy-${name.replace(/^\W+/, "").replaceAll("/", "-")}.js`;
          const id = kind === "Built" ? resolve("src/plugins", `${name}.ts`) : name;
          if (!emitted.has(id)) this.emitFile({ type: "chunk", id, fileName, preserveSignature: "allow-extension" });
          emitted.add(id);
          return `module.require("./${fileName}")`;
        });
      },
    },
  };
}

/** Libraries test with `instanceof`, and take members, so an empty class stands in for an import. */
const withoutImports = (...names) => names.map((name) => [`require('${name}')`, "class {}"]);

/** Replacements in libraries' files, which take out what each launch would pay for and the gateway never uses. */
const TRIMS = {
  // src/http/pools.ts forbids HTTP/2, and no request has a `FormData` as its body.
  "undici/lib/dispatcher/client.js": withoutImports("./client-h2.js"),
  "undici/lib/dispatcher/client-h1.js": withoutImports("../web/fetch/body.js"),
  // Manifests are given zod's namespace as a value, so the bundler would keep all of it, with some fifty languages.
  "zod/v4/classic/external.js": [
    [/^export (\* as core|\* as locales|\{ fromJSONSchema) .*/gm, ""],
    [/\b(compile|withParser|ZodCompile\w+),/g, ""],
  ],
};

const trimLibraries = {
  name: "trim-libraries",
  transform: {
    filter: { id: /node_modules/ },
    handler: (code, id) =>
      TRIMS[id.replaceAll("\\", "/").split("/node_modules/").at(-1)]?.reduce((text, [from, to]) => {
        if (text.replace(from, to) === text) throw new Error(`${id} no longer has ${from}; see TRIMS`);
        return text.replace(from, to);
      }, code),
  },
};

const packageOf = (id) => /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/.exec(id)?.[0];
const bundledPackages = new Set();

function licence(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const files = readdirSync(folder).filter((one) => /^(licen[cs]e|notice)(?!s)/i.test(one));
  return [
    `## ${name} ${version} (${license})`,
    ...files.map((file) => readFileSync(join(folder, file), "utf8").trim()),
  ].join("\n\n");
}

const chunkOf = new Map();

function chunkName(id, graph) {
  const add = (module, chunk) => {
    // All of zod hangs together by its index files, though `state` uses little of it.
    if (chunkOf.has(module) || (chunk === "state" && /zod.v4.core.(.*json-schema|memoizer)/.test(module))) return;
    chunkOf.set(module, chunk);
    for (const imported of graph.getModuleInfo(module)?.importedIds ?? []) add(imported, chunk);
  };
  for (const [chunk, root] of Object.entries(CHUNKS)) add(resolve(root), chunk);
  // Loading the entry runs the command, so no chunk may import from it.
  return id === resolve(CHUNKS.main) ? undefined : chunkOf.get(id);
}

/** A large library that few launches load would cost more room than its bytecode saves time. */
const MAX_OPTIONAL_BYTES = 250_000;

function saveBytecode(file) {
  // Without this, V8 would leave each function to be compiled at its first call.
  setFlagsFromString("--no-lazy");
  const script = compileModule(file);
  // V8 takes bytecode only under the flags with which it was saved.
  setFlagsFromString("--lazy");
  writeFileSync(bytecodeFile(file), script.createCachedData());
}

/** Bundles into `dir`. Each of `launched` is the file that people run, and the source that it stands for. */
async function bundle(dir, launched, { input, codeSplitting } = {}) {
  const mainOf = (file) => file.replace(/\.js$/, "-bundle");
  const { output } = await build({
    input: { ...input, ...Object.fromEntries(Object.entries(launched).map(([file, main]) => [mainOf(file), main])) },
    platform: "node",
    external: EXTERNAL,
    // jsonc-parser's `main` hides its imports from a bundler.
    resolve: { mainFields: ["module", "main"] },
    preserveEntrySignatures: "allow-extension",
    plugins: [lazyRequires(), trimLibraries],
    checks: { ineffectiveDynamicImport: false },
    output: {
      dir,
      format: "cjs",
      strict: true,
      dynamicImportInCjs: false,
      // Names and lines stay, for stack traces. V8 keeps the source in memory, at twice the size unless it is ASCII.
      comments: false,
      charset: "ascii",
      codeSplitting,
    },
  });
  const atLaunch = output.flatMap(({ name, fileName, imports }) =>
    name in CHUNKS || name.endsWith("-bundle") ? [fileName, ...imports] : [],
  );
  for (const { fileName, code, moduleIds } of output) {
    if (atLaunch.includes(fileName) || code.length < MAX_OPTIONAL_BYTES) saveBytecode(join(dir, fileName));
    for (const id of moduleIds) if (isAbsolute(id) && packageOf(id)) bundledPackages.add(packageOf(id));
  }
  for (const file of Object.keys(launched))
    await build({
      input: "src/launcher.ts",
      platform: "node",
      transform: { define: { MAIN: JSON.stringify(`${basename(mainOf(file))}.js`) } },
      output: { file: join(dir, file), format: "cjs", banner: "#!/usr/bin/env node" },
    });
}

const FOLDERS = ["dist/bin", "dist/servers"];
for (const folder of FOLDERS) rmSync(folder, { recursive: true, force: true });
const codeSplitting = { includeDependenciesRecursively: false, groups: [{ name: chunkName, debugName: "launch" }] };
await Promise.all([
  bundle("dist/bin", { "switchboard.js": CHUNKS.main }, { input: { library: "src/index.ts" }, codeSplitting }),
  ...Object.entries(PROGRAMS).map(([name, main]) => bundle(`dist/bin/${name}`, { "main.js": main })),
  bundle("dist/servers", { "weather/main.js": "servers/weather/main.ts", "search/main.js": "servers/search/main.ts" }),
]);
for (const folder of FOLDERS) writeFileSync(join(folder, "package.json"), '{ "type": "commonjs" }\n');
const licences = [...bundledPackages].sort().map(licence);
writeFileSync("dist/bin/LICENSES.md", `# The libraries in this bundle\n\n${licences.join("\n\n")}\n`);
