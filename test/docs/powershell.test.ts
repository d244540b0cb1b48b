import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fromRoot } from "../fixtures/lab.ts";

const read = (file) => readFileSync(fromRoot(file), "utf8");
const pages = [
  "README.md",
  "CONTRIBUTING.md",
  "CHANGELOG.md",
  ...readdirSync(fromRoot("docs"), { recursive: true }).map((name) => `docs/${name}`),
].filter((page) => page.endsWith(".md"));

/** What Windows PowerShell 5.1 or PowerShell 7 reads otherwise than a POSIX shell. These hold outside quotes. */
const UNQUOTED = {
  "5.1 has no && or ||: write two lines": /&&|\|\|/,
  'a bare -- is dropped: write "--"': /\s--(\s|$)/,
  "no * is expanded": /\*/,
  "no ~ is expanded for a program": /(^|\s)~/,
  "\\ does not continue a line": /\\$/,
  "variables are set and read through $env:": /^(export |\w+=)|\$\w|\$\{/,
  "< is reserved, and 5.1's > writes UTF-16": /[<>]/,
  "braces, brackets, commas and a lone @name are its own syntax": /[{}(),]|\s@\w+(\s|$)/,
  "this program is missing, or is another":
    /(^|\| *)(curl +(\S+ +)*-|(sudo|printf|umask|openssl|chmod|grep|source|python3)\b)/,
};
const ANYWHERE = {
  "5.1 drops the quotes inside an argument: write name=value": /'[^']*"[^']*'|\\"/,
  "$ and ` are expanded inside double quotes": /(^|\s)"[^"]*[$`][^"]*"/,
  "5.1 drops an empty argument": /\s(""|'')(\s|$)/,
};

function trapsIn(line) {
  const command = line.replace(/\s+#\s.*/, "").trim();
  const unquoted = command.replace(/'[^']*'|"[^"]*"/g, "Q");
  const found = (traps, text) => Object.keys(traps).filter((why) => traps[why].test(text));
  return [...found(UNQUOTED, unquoted), ...found(ANYWHERE, command)];
}

/** A block that needs a POSIX shell is followed by its twin for PowerShell, or says at its top which system it is for. */
function commandsOf(text) {
  const blocks = [
    ...text.matchAll(/^ *```(sh|bash|shell|console)\n(.*?)^ *```\n(\n(?:[^\n]+\n\n)? *```powershell)?/gms),
  ];
  const typed = blocks.flatMap(([, kind, body, twin]) => {
    if (twin || /^\s*# On (Linux|macOS)/.test(body)) return [];
    return body.split("\n").flatMap((line) => (kind === "console" ? (/^\$ (.*)/.exec(line)?.[1] ?? []) : line));
  });
  const inline = [
    ...text.replace(/^ *```.*?^ *```/gms, "").matchAll(/`((?:[A-Z_]+=\S+ )*(?:switchboard|npm|npx|node) [^`]+)`/g),
  ];
  return [...typed, ...inline.map(([, command]) => command)].filter((line) => !/^\s*(#|$)/.test(line));
}

test("no command in the manual falls into one of PowerShell's traps", () => {
  const commands = pages.flatMap((page) => commandsOf(read(page)).map((line) => [page, line]));
  expect(commands.length).toBeGreaterThan(100);
  expect(commands.flatMap(([page, line]) => trapsIn(line).map((why) => `${page}: ${line}: ${why}`))).toEqual([]);
});

test.each([
  "npm ci && npm test",
  "switchboard add a -- npx b",
  `switchboard call a '{"b": 1}'`,
  "npm install ./a-*.tgz",
  "KEY=1 switchboard serve",
  'switchboard add a URL --header "A: ${B}"',
  "curl URL -d a",
])("the scan finds the trap in %s", (line) => {
  expect(trapsIn(line)).toHaveLength(1);
});

test("the manual installs the file that `npm pack` makes", () => {
  const { name, version } = JSON.parse(read("package.json"));
  expect(new Set(pages.flatMap((page) => read(page).match(/mcp-switchboard-\S+\.tgz/g) ?? []))).toEqual(
    new Set([`${name}-${version}.tgz`]),
  );
});
