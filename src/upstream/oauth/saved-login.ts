// A server's login on disk, which every gateway process of this user shares.
import { mkdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { OAuthTokens } from "@modelcontextprotocol/client";
import { z } from "zod";
import { digest } from "../../protocol/digest.ts";
import { dig } from "../../protocol/json.ts";
import type { OAuthServer } from "./server.ts";

const FORMAT_VERSION = 1;
/** The lock of a process that was killed is taken over after this long. */
const STALE_LOCK_MS = 10_000;
const LOCK_RETRIES = { retries: 600, factor: 1, minTimeout: 100 };

const loginSchema = z.object({
  /** What the tokens are for (RFC 8707). */
  resource: z.string(),
  /** The authorisation server as it was at the login. No other ever gets these credentials. */
  provider: z.object({
    issuer: z.string(),
    authorization_endpoint: z.string(),
    token_endpoint: z.string(),
    response_types_supported: z.array(z.string()),
    token_endpoint_auth_methods_supported: z.array(z.string()).optional(),
  }),
  /** A pre-registered client's secret stays in the config. */
  client: z.object({
    client_id: z.string(),
    client_secret: z.string().optional(),
    token_endpoint_auth_method: z.string().optional(),
  }),
  /** Absent once the provider has refused to refresh them. */
  tokens: z.object({ access: z.string(), refresh: z.string().optional(), expiresAt: z.number().optional() }).optional(),
});

export type Login = z.output<typeof loginSchema>;
export type Tokens = NonNullable<Login["tokens"]>;

export const tokensOf = ({ access_token, refresh_token, expires_in }: OAuthTokens): Tokens => ({
  access: access_token,
  refresh: refresh_token,
  expiresAt: expires_in ? Date.now() + expires_in * 1000 : undefined,
});

/** Named after the URL too, so that a server which moves is never sent the old address's token. */
export const loginFile = ({ stateFolder, name, launch }: OAuthServer): string =>
  join(stateFolder, "logins", `${digest(`${name}\n${new URL(launch.url).href}`).slice(0, 32)}.json`);

export function hideSecrets({ secrets }: OAuthServer, { client, tokens }: Pick<Login, "client" | "tokens">): void {
  secrets.add([client.client_secret, tokens?.access, tokens?.refresh].flatMap((secret) => secret || []));
}

/** Gives nothing for a file that is missing or damaged, as a new login mends both. */
export async function readLogin(server: OAuthServer): Promise<Login | undefined> {
  const file = loginFile(server);
  const saved: unknown = await readFile(file, "utf8")
    .then(JSON.parse)
    .catch((error) => (error instanceof SyntaxError || error.code === "ENOENT" ? undefined : Promise.reject(error)));
  if (Number(dig(saved, "version")) > FORMAT_VERSION) throw new Error(`${file} was written by a newer Switchboard`);
  const login = loginSchema.safeParse(saved).data;
  if (login) hideSecrets(server, login);
  return login;
}

/** Runs `change` while no other process may change this login. */
export async function changeLogin<T>(
  server: OAuthServer,
  change: (save: (login: Login) => Promise<void>) => Promise<T>,
): Promise<T> {
  const file = loginFile(server);
  const [{ lock }, { default: writeFileAtomic }] = await Promise.all([
    import("proper-lockfile"),
    import("write-file-atomic"),
    mkdir(dirname(file), { recursive: true, mode: 0o700 }),
  ]);
  // A lock lost while the machine slept must not end the gateway, and what was fetched under it is still worth saving.
  const release = await lock(file, {
    realpath: false,
    stale: STALE_LOCK_MS,
    retries: LOCK_RETRIES,
    onCompromised() {},
  });
  try {
    return await change((login) => {
      hideSecrets(server, login);
      const text = JSON.stringify(
        { version: FORMAT_VERSION, server: server.name, ...loginSchema.parse(login) },
        null,
        2,
      );
      return writeFileAtomic(file, `${text}\n`, { mode: 0o600 });
    });
  } finally {
    await release().catch(() => {});
  }
}
