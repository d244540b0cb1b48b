// The gateway's API keys, and the tokens and encryption keys that are derived from them and from its secret.

import { hkdfSync, randomBytes, randomUUID } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { decodeJwt, errors, type JWTPayload, jwtVerify, SignJWT } from "jose";
import { z } from "zod";
import { stateFolder } from "../../lib/paths.ts";
import type { Config, Principal } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { messageOf } from "../../protocol/errors.ts";
import { tryParse } from "../../protocol/json.ts";

/** A JWT's `typ`. Each kind has keys of its own, so none passes for another. */
type Kind = "at+jwt" | "refresh" | "code" | "client" | "dashboard";

/** How the gateway's own tokens of one kind begin. An identity provider's cannot, as it signs with no shared secret. */
export const tokenStart = (typ: Kind): string =>
  `${Buffer.from(JSON.stringify({ alg: "HS256", typ })).toString("base64url")}.`;

interface Signing {
  /** The gateway's public URL. */
  issuer: string;
  /** The API key that the token stands for. The token is valid only while the config has that key. */
  holder?: Principal;
  seconds?: number;
}

export interface Verified<Claims> {
  claims: Claims & JWTPayload;
  holder: Principal | undefined;
}

/** The name that a key has in `auth.keys`. */
export const keyName = ({ id }: Principal): string => id.replace(/^key:/, "");

/** The keys of one config. It signs and verifies the tokens that stand for them. */
export class Keyring {
  readonly config: Config;
  #byId: Map<string | undefined, Principal>;
  #byCredential: Map<string, Principal>;
  #secret: string | undefined;

  constructor(config: Config, principals: Principal[]) {
    this.config = config;
    this.#byId = new Map(principals.map((principal) => [principal.id, principal]));
    this.#byCredential = new Map(principals.map((principal) => [principal.credential, principal]));
  }

  get isEmpty(): boolean {
    return this.#byId.size === 0;
  }

  /** Whose key this is. A pasted one often ends in a space. */
  holderOf(key: string): Principal | undefined {
    return this.#byCredential.get(digest(key.trim()));
  }

  named(name: string): Principal | undefined {
    return this.#byId.get(`key:${name}`);
  }

  /** Whether this is one of the keys, or a token that stands for one. */
  has({ id, credential }: Principal): boolean {
    return this.#byId.get(id)?.credential === credential;
  }

  /** Derives a key for one purpose. It reveals nothing of the secret, or of the key for another purpose. */
  derive(...purpose: unknown[]): Uint8Array {
    this.#secret ??= this.config.secret ?? savedSigningKey(stateFolder(this.config.env));
    return new Uint8Array(hkdfSync("sha256", this.#secret, "switchboard", digest(JSON.stringify(purpose)), 32));
  }

  sign(kind: Kind, claims: object, { issuer, holder, seconds }: Signing): Promise<string> {
    const jwt = new SignJWT({ ...claims, sub: holder?.id }).setProtectedHeader({ alg: "HS256", typ: kind });
    if (seconds !== undefined) jwt.setExpirationTime(`${seconds}s`);
    return jwt.sign(this.#keyFor(kind, issuer, holder));
  }

  /** Gives nothing for a token that is forged, expired, of another kind, or whose key is gone. */
  async verify<Claims>(kind: Kind, token: string, issuer: string): Promise<Verified<Claims> | undefined> {
    try {
      const holder = this.#byId.get(decodeJwt(token).sub);
      const key = this.#keyFor(kind, issuer, holder);
      const { payload } = await jwtVerify<Claims>(token, key, { algorithms: ["HS256"], typ: kind });
      return { claims: payload, holder };
    } catch (error) {
      if (error instanceof errors.JOSEError) return undefined;
      throw error;
    }
  }

  /** The holder's API key is part of the signing key, so a token ends with that key and reveals nothing of it. */
  #keyFor(kind: Kind, issuer: string, holder: Principal | undefined): Uint8Array {
    const { secret, listen, file } = this.config;
    // A user's gateways share the saved signing key, and a `Host` header can name another's URL, so the file tells them apart.
    return this.derive(kind, issuer, holder?.credential, secret || listen.publicUrl ? "" : file);
  }
}

const keySchema = z.object({ version: z.literal(1), key: z.string().min(32) });

/** A hard link is made in one step and never overwrites, so gateways that start together end up with one key. */
function createKeyFile(file: string): void {
  const draft = `${file}.${randomUUID()}`;
  const text = JSON.stringify({ version: 1, key: randomBytes(32).toString("base64url") });
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  try {
    writeFileSync(draft, text, { mode: 0o600, flush: true });
    linkSync(draft, file);
  } catch (error) {
    if (!existsSync(file)) throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

/** The key in the state folder that is used if the config has no `secret`. It is made at first use. */
function savedSigningKey(stateFolder: string): string {
  const file = join(stateFolder, "signing-key.json");
  let text: string;
  try {
    if (!existsSync(file)) createKeyFile(file);
    text = readFileSync(file, "utf8");
  } catch (cause) {
    throw new Error(`cannot keep a signing key in ${file}; set secret instead: ${messageOf(cause)}`, { cause });
  }
  const key = keySchema.safeParse(tryParse(text)).data?.key;
  if (key !== undefined) return key;
  throw new Error(`${file} is damaged or of a newer Switchboard; if you delete it, everyone must sign in again`);
}
