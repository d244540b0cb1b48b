import type { StateReport } from "../../reports.ts";
import { byId, fill, h } from "./dom.ts";
import { offerProfiles } from "./profiles.ts";
import { type Snippet, snippets } from "./snippets.ts";
import { announce } from "./toast.ts";

const profile = byId("connect-profile", HTMLSelectElement);
let needsKey = false;

function card({ host, place, text }: Snippet): HTMLElement {
  const block = h("pre", { tabIndex: 0 }, text);
  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text);
      announce(`Copied the snippet for ${host}`);
    } catch {
      // Browsers offer the clipboard only on loopback and over HTTPS.
      getSelection()?.selectAllChildren(block);
      announce("Selected: press Ctrl+C or ⌘+C to copy it");
    }
  }
  const button = h("button", { onclick: copy, ariaLabel: `Copy the snippet for ${host}` }, "Copy");
  return h(
    "section",
    "card",
    h("header", "", h("div", "", h("h2", "", host), h("code", "quiet", place)), button),
    block,
  );
}

function render(): void {
  const url = new URL(profile.value ? `mcp/${encodeURIComponent(profile.value)}` : "mcp", location.href).href;
  fill(
    byId("connect-note", HTMLElement),
    "Paste a snippet into the host's config, or let ",
    h("code", "", `switchboard connect HOST --url ${url}`),
    " write it, with the full paths that Claude Desktop may need.",
    needsKey && " This gateway needs a key: put yours in SWITCHBOARD_KEY.",
  );
  fill(byId("snippets", HTMLElement), ...snippets(url, needsKey).map(card));
}

profile.addEventListener("change", render);

export function showSnippets(state: StateReport): void {
  needsKey = state.needsKey;
  offerProfiles(profile, state.profiles);
  render();
}
