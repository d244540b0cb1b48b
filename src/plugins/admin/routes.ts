// What is served where, and to whom: health checks and the dashboard on the gateway's port, and the admin API on the
// control socket too.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { html } from "hono/html";
import { lazy } from "../../lib/lazy.ts";
import { PACKAGE_ROOT } from "../../lib/product.ts";
import type { Principal, Services } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { ANONYMOUS } from "../../protocol/messages.ts";
import { type App, adminApi } from "./api.ts";
import type { Admin } from "./setup.ts";

type Listener = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** Whoever has the dashboard's link. Without `auth` it shares the hosts' cache entries. */
const LINK_HOLDER: Principal = { ...ANONYMOUS, id: "dashboard", admin: true };
/** The gateway's own user, who runs a command. */
const TERMINAL: Principal = { ...ANONYMOUS, id: "terminal", admin: true };
const OPEN_THE_LINK = "Open the link that `switchboard dashboard` prints";
const NO_SUCH_PAGE = "The dashboard has no such address";

/** With Trusted Types required and no policy allowed, the browser itself refuses to turn text into markup. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  "img-src 'self' data:",
  "media-src data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

const PAGE_HEADERS = {
  "content-security-policy": POLICY,
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-store",
};

const MEDIA_TYPES: Record<string, string> = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
  ".svg": "image/svg+xml",
};

/** The routes of the gateway's port. The MCP endpoint is not among them, so that no call pays for hono's objects. */
export function portRoutes(admin: Admin): Listener {
  const { auth } = admin.services;
  const app: App = new Hono();
  app.get("/healthz", (c) => c.json({ status: "alive" }));
  app.get("/readyz", (c) => {
    const status = readiness(admin);
    return c.json({ status }, status === "ready" ? 200 : 503);
  });
  // A host looks here for a way to sign in, and must learn that there is none without showing a credential.
  app.get("/.well-known/oauth-protected-resource/*", (c) => c.notFound());
  addDashboard(app, admin, ({ headers }) => dashboardUser(admin.services, headers.authorization));
  // Only a caller with a credential learns that any other address does not exist.
  app.use(async (c, next) => {
    await auth.authenticate(c.req.header("authorization"));
    await next();
  });
  return listenerOf(admin, app, "Not found. The MCP endpoint is /mcp");
}

/** Anyone who has signed in at the page itself, or else an admin. */
async function dashboardUser(services: Services, authorization = ""): Promise<Principal> {
  const [signIn] = services.hooks("dashboardSignIn");
  const person = signIn?.verify(authorization.replace(/^Bearer +/i, ""));
  if (person) return person;
  const principal = await services.auth.authenticate(authorization);
  // A host that held such a token could approve its own calls. Without `signIn`, a person has no other way in.
  if (signIn && principal.claims)
    throw new GatewayError(
      "forbidden",
      "A host's token does not open the dashboard; sign in with your company account",
    );
  if (!principal.admin) throw new GatewayError("forbidden", "The dashboard needs a key with admin: true");
  return principal;
}

/** What the control socket speaks: the admin API under `/api`, and `POST /dashboard`, which gives the page's link. */
export function controlServer(admin: Admin, url: string | undefined): Server {
  const admit = async (request: IncomingMessage): Promise<Principal> => {
    if (hasToken(admin, request)) return TERMINAL;
    throw new GatewayError("unauthorized", "Only the gateway's own user may use its control socket");
  };
  const origin = lazy(async () => url ?? openDashboardPort(admin));
  const app: App = new Hono();
  app.route("/api", adminApi(admin, admit));
  app.post("/dashboard", async (c) => {
    await admit(c.env.incoming);
    return c.json({ link: new URL(`/#token=${admin.token}`, await origin()).href });
  });
  return createServer(listenerOf(admin, app, "This gateway has no such address; it may be of another version"));
}

/** A gateway on stdio has no port, so this opens one on loopback. It serves only the dashboard, and takes no keys. */
async function openDashboardPort(admin: Admin): Promise<string> {
  const app: App = new Hono();
  addDashboard(app, admin, () => Promise.reject(new GatewayError("unauthorized", OPEN_THE_LINK)));
  const server = createServer(listenerOf(admin, app, NO_SUCH_PAGE));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  server.on("error", (error) => admin.services.log.error(`cannot accept a connection: ${error.message}`));
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`; // Only a Unix socket's address is a string.
}

function listenerOf({ services }: Admin, app: App, notFound: string): Listener {
  app.notFound((c) => c.json({ error: notFound }, 404));
  app.onError((thrown, c) => {
    const error = GatewayError.from(thrown);
    if (error.code === "internal")
      services.log.error({ err: error.cause ?? error }, "a request failed inside the gateway");
    if (c.req.header("authorization")) services.auth.noteFailure(error, c.env.incoming);
    // An error whose status is 200 is one that MCP reports in the body.
    const init = {
      status: error.status === 200 ? 500 : error.status,
      headers: services.refusalHeaders(error, c.env.incoming),
    };
    return Response.json({ error: services.secrets.mask(error.sentence) }, init);
  });
  // A program that embeds the gateway must keep its own `Request` and `Response`.
  return getRequestListener(app.fetch, { overrideGlobalObjects: false });
}

/** Ready means that a call would be served: start-up is over, and some server works if there is any. */
function readiness({ services: { isStopping, servers }, startedByReload }: Admin): string {
  if (isStopping) return "draining";
  // A server that a reload is starting must not make a load balancer drop every replica at once.
  if (servers.some((server) => !startedByReload.has(server) && server.shared?.firstLists)) return "starting";
  // A server whose calls fail still counts. Only a call can show that it is back, and a dropped replica gets none.
  const isAnyUp = servers.some(
    ({ shared, state, instances }) => !shared || state === "stopped" || instances.some((one) => one.state === "ready"),
  );
  return servers.length === 0 || isAnyUp ? "ready" : "no server is up";
}

/** The page's files are public. Its API is for the page itself, with the link's token or what `admitKey` accepts. */
function addDashboard(app: App, admin: Admin, admitKey: (request: IncomingMessage) => Promise<Principal>): void {
  const admit = async (request: IncomingMessage): Promise<Principal> => {
    if (!isFromOwnPage(request)) throw new GatewayError("forbidden", "Only the dashboard's own page may use its API");
    if (hasToken(admin, request)) return LINK_HOLDER;
    if (admin.services.config.auth) return admitKey(request);
    throw new GatewayError("unauthorized", `${OPEN_THE_LINK}; it is new at each start`);
  };
  const paths = ["/", "/page/*", "/api/*"];
  app.on(["GET", "POST"], paths, async (c, next) => {
    await next();
    for (const [name, value] of Object.entries(PAGE_HEADERS)) c.res.headers.set(name, value);
  });
  app.get("/", async (c) => {
    const page = await pageFile("index.html");
    const url = admin.services.origin && admin.services.hooks("dashboardSignIn")[0]?.url(c.env.incoming);
    if (!url) return page;
    const link = await html`<a class="provider" href="${url}">Sign in with your company account</a>`;
    return new Response(
      (await page.text()).replace("<!-- provider -->", () => link.toString()),
      page,
    );
  });
  app.get("/page/:name{[a-z-]+\\.(?:js|css|svg)}", (c) => pageFile(c.req.param("name")));
  app.route("/api", adminApi(admin, admit));
  app.on(["GET", "POST"], paths, (c) => c.json({ error: NO_SUCH_PAGE }, 404));
}

async function pageFile(name: string): Promise<Response> {
  const extension = extname(name);
  // Scripts are compiled; the other files are served as they were written.
  const file = join(PACKAGE_ROOT, extension === ".js" ? "dist" : "", "src/plugins/admin/dashboard/page", name);
  const text = await readFile(file, "utf8").catch((cause) => {
    throw new GatewayError("not_found", NO_SUCH_PAGE, { cause });
  });
  return new Response(text, { headers: { "content-type": `${MEDIA_TYPES[extension]}; charset=utf-8` } });
}

/** Compares digests, so that the time which it takes says nothing about the token. */
const hasToken = ({ token, loggedToken, services }: Admin, { headers }: IncomingMessage): boolean =>
  [token, !services.config.auth && loggedToken].some(
    (one) => one && digest(headers.authorization ?? "") === digest(`Bearer ${one}`),
  );

/** The gateway lets in any page on loopback, and any of `allowedOrigins`. The API is stricter. */
function isFromOwnPage({ method, headers }: IncomingMessage): boolean {
  const { origin, host, "sec-fetch-site": site = "same-origin" } = headers;
  if (site !== "same-origin") return false;
  // Browsers send no Origin with a same-origin GET. The scheme is left to Sec-Fetch-Site, as a proxy may end TLS.
  return origin === undefined ? method === "GET" : origin === `http://${host}` || origin === `https://${host}`;
}
