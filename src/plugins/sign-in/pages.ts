// The pages that a person sees. `html` escapes every value, and no page runs a script.

import { hash } from "node:crypto";
import { html, raw } from "hono/html";
import type { OAuthError } from "./protocol.ts";
import type { SsoSettings } from "./settings.ts";

type Markup = ReturnType<typeof html>;

/** The dashboard's colours. An input of under 16px makes a phone zoom in. */
const STYLE = `
:root { color-scheme: light dark; --page: #f5f6f9; --card: #fff; --line: #e4e6ed; --edge: #c6cad6; --text: #181b25;
  --quiet: #626a7f; --accent: #4f52d9; --warn: #96590a; --bad: #c42b3f }
@media (prefers-color-scheme: dark) { :root { --page: #0e1015; --card: #171a22; --line: #272b38; --edge: #414759;
  --text: #e7e9f0; --quiet: #979eb2; --accent: #9396ff; --warn: #f0b354; --bad: #ff8391 } }
* { box-sizing: border-box; margin: 0; min-width: 0 }
body { padding: min(10vh, 12vw) 12px; background: var(--page); color: var(--text);
  font: 15px/1.5 Inter, system-ui, sans-serif; overflow-wrap: anywhere }
main { display: grid; gap: 16px; max-width: 420px; margin: auto; padding: 24px; overflow: hidden;
  border: 1px solid var(--line); border-radius: 12px; background: var(--card) }
header { display: flex; align-items: center; gap: 10px; font-weight: 600 }
h1 { font-size: 20px; line-height: 1.3 }
h1, strong, label { font-weight: 600 }
dl { padding: 4px 14px 12px; border: 1px solid var(--line); border-radius: 8px; background: var(--page) }
dt { margin-top: 8px }
dt, .quiet { color: var(--quiet); font-size: 13px }
form { display: grid; gap: 8px }
input, button { min-height: 44px; padding: 8px 12px; border: 1px solid var(--edge); border-radius: 8px;
  background: var(--card); color: inherit; font: inherit; font-size: 16px }
button { margin-top: 4px; border: 0; background: var(--accent); color: var(--card); font-weight: 600; cursor: pointer }
form + form button { border: 1px solid var(--edge); background: var(--card); color: inherit }
a { justify-self: center; color: var(--accent) }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 1px }
.warning { color: var(--warn) }
.problem { color: var(--bad) }
`;

const LOGO = html`<svg width="26" height="26" viewBox="0 0 32 32" aria-hidden="true">
<rect width="32" height="32" rx="8" fill="#4f52d9"/>
<path d="M9 9c8 0 6 7 14 7M9 16h14M9 23c8 0 6-7 14-7" fill="none" stroke="#fff" stroke-width="1.7"/>
<g fill="#fff"><circle cx="8.5" cy="9" r="2.2"/><circle cx="8.5" cy="16" r="2.2"/><circle cx="8.5" cy="23" r="2.2"/>
<circle cx="23" cy="16" r="3.2"/></g></svg>`;

// No `form-action`: Chromium applies it to the redirects after the form, which lead to the client or the provider.
// No `cross-origin-opener-policy`: a host that opened this page in a pop-up would lose its way back.
const HEADERS = {
  "content-type": "text/html; charset=utf-8",
  "content-security-policy": `default-src 'none'; style-src 'sha256-${hash("sha256", STYLE, "base64")}'; base-uri 'none'; frame-ancestors 'none'`,
  "x-frame-options": "DENY",
};

export async function page(title: string, content: Markup, status = 200): Promise<Response> {
  const whole = await html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · Switchboard</title>
<style>${raw(STYLE)}</style>
</head>
<body>
<main>
<header>${LOGO} Switchboard</header>
<h1>${title}</h1>
${content}
</main>
</body>
</html>
`;
  return new Response(whole.toString(), { status, headers: HEADERS });
}

export const errorPage = ({ message, code, status }: OAuthError, link?: Markup): Promise<Response> =>
  page("That did not work", html`<p>${message}</p><p class="quiet">Error: ${code}</p>${link}`, status);

/** It stands at the top of a page, where a phone shows it without scrolling. */
export const problemNote = (problem?: OAuthError): Markup | undefined =>
  problem && html`<p class="problem" role="alert">${problem.message}</p>`;

const pageField = (id?: string): Markup | undefined =>
  id ? html`<input type="hidden" name="page" value="${id}">` : undefined;

/** The form posts to the page's own address. A password manager files the key under the hidden name. */
export const keyForm = (button: string, pageId?: string): Markup => html`<form method="post">
${pageField(pageId)}
<input hidden autocomplete="username" value="Switchboard">
<label for="key">Your Switchboard key</label>
<input id="key" name="key" type="password" autocomplete="current-password" required>
<button>${button}</button>
</form>`;

/** The form that goes on to the identity provider. */
export const providerForm = ({ issuer }: SsoSettings, pageId?: string): Markup => html`<form method="post">
${pageField(pageId)}
<button>Continue with ${new URL(issuer).host}</button>
</form>`;
