// The Connect view: what each host needs in its own config to reach the gateway.

import type { StateReport } from "../../reports.ts";
import { byId, type Child, fill, h } from "./dom.ts";
import { pretty } from "./format.ts";
import { ProfileMenu } from "./profiles.ts";
import { copy } from "./reply.ts";

const profile = new ProfileMenu("connect-profile", render);
let state: StateReport | undefined;

/** A host, where its snippet goes, the snippet, and how to sign in there. */
type Snippet = [host: string, place: string, text: string, signIn?: string];

/** The names that `switchboard connect` takes. */
const HOSTS = {
  "Claude Code": "claude-code",
  "VS Code": "vscode",
  Cursor: "cursor",
  "Gemini CLI": "gemini",
  "Claude Desktop": "claude-desktop",
  Codex: "codex",
};

const code = (text: string): HTMLElement => h("code", "", text);

/** One word for a shell. */
const word = (text: string): string => (/^[\w.:/@%+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function card([host, place, text, signIn]: Snippet): HTMLElement {
  const block = h("pre", { tabIndex: 0 }, text);
  const onclick = (): Promise<void> => copy(text, block, `the snippet for ${host}`);
  const button = h("button", { onclick, ariaLabel: `Copy the snippet for ${host}` }, "Copy");
  const header = h("header", "", h("div", "", h("h2", "", host), h("code", "quiet", place)), button);
  // What stands between backticks is a command.
  const steps = state?.signIn && signIn?.split("`").map((part, at) => (at % 2 ? code(part) : part));
  return h("section", "card", header, block, steps && h("p", "quiet", ...steps));
}

function render(): void {
  const [note, snippets] =
    state && profile.chosen !== undefined ? advice(state, profile.chosen) : [[profile.whyNone], []];
  fill(byId("connect-note", HTMLElement), ...note);
  fill(byId("snippets", HTMLElement), ...snippets.map(card));
}

export function showSnippets(next: StateReport): void {
  state = next;
  profile.offer(state);
  render();
}

function advice({ hasPort, endpoint, needsKey, signIn }: StateReport, chosen: string): [Child[], Snippet[]] {
  if (!hasPort) {
    const flag = chosen && ` --profile ${word(chosen)}`;
    return [
      ["A host started this gateway, so it has no URL. These commands let another host start one of its own."],
      Object.entries(HOSTS).map(([host, name]) => [host, "In a terminal", `switchboard connect ${name}${flag}`]),
    ];
  }
  const url = (endpoint ?? new URL("mcp", location.href).href) + (chosen && `/${encodeURIComponent(chosen)}`);
  const note = [
    "Paste a snippet into the host's config, or let ",
    code(`switchboard connect HOST --url ${word(url)}`),
    " write it, with the full paths that Claude Desktop may need.",
    signIn === "provider" && " Then sign in with your company account, in the browser that the host opens.",
    signIn === "key" && " Then sign in with your key, in the browser that the host opens.",
    !signIn && needsKey && " This gateway needs a key: put yours in SWITCHBOARD_KEY. VS Code asks for it.",
  ];
  return [note, snippetsFor(url, needsKey && !signIn)];
}

/** A key is always named, never filled in. */
function snippetsFor(url: string, needsKey: boolean): Snippet[] {
  const headers = (key: string): object | undefined => (needsKey ? { Authorization: `Bearer ${key}` } : undefined);
  const entry = (switchboard: object): string => pretty({ mcpServers: { switchboard } });
  const env = needsKey ? { SWITCHBOARD_KEY: "your key" } : undefined;
  const claudeCode = entry({ type: "http", url, headers: headers("${SWITCHBOARD_KEY}") });
  // VS Code documents only its own prompts for headers, and keeps the answer in its secret store.
  const prompt = { type: "promptString", id: "switchboard-key", description: "Your Switchboard key", password: true };
  const vsCode = pretty({
    inputs: needsKey ? [prompt] : undefined,
    servers: { switchboard: { type: "http", url, headers: headers("${input:switchboard-key}") } },
  });
  const cursor = entry({ url, headers: headers("${env:SWITCHBOARD_KEY}") });
  const gemini = entry({ httpUrl: url, headers: headers("$SWITCHBOARD_KEY") });
  const desktop = entry({ command: "switchboard", args: ["stdio", "--url", url], env });
  const codexKey = needsKey ? '\nbearer_token_env_var = "SWITCHBOARD_KEY"' : "";
  const codex = `[mcp_servers.switchboard]\nurl = ${pretty(url)}${codexKey}`;
  return [
    ["Claude Code", ".mcp.json", claudeCode, "To sign in, run `claude mcp login switchboard`."],
    ["VS Code", ".vscode/mcp.json", vsCode, "It asks you to sign in when it starts the server."],
    ["Cursor", "~/.cursor/mcp.json", cursor, "Sign in from the server's entry in its MCP settings."],
    ["Gemini CLI", "~/.gemini/settings.json", gemini, "To sign in, enter `/mcp auth switchboard`."],
    ["Claude Desktop", "claude_desktop_config.json", desktop, `To sign in, run \`switchboard login ${word(url)}\`.`],
    ["Codex", "~/.codex/config.toml", codex, "To sign in, run `codex mcp login switchboard`."],
  ];
}
