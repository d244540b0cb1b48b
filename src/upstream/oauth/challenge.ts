// What a server asks for in `WWW-Authenticate`. It may say so only to a call, so that is saved for `login`.
import { readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import { messageOf } from "../../protocol/errors.ts";
import { replaceFile } from "../replace-file.ts";
import { loginFile } from "./saved-login.ts";
import type { OAuthServer } from "./server.ts";

export interface Challenge {
  resourceMetadata?: string;
  scope?: string;
  error?: string;
}

const FORMAT_VERSION = 1;
const LONGEST_FILE = 8192;

const savedSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  resourceMetadata: z.string().optional(),
  scope: z.string().optional(),
  /** What calls were refused for. These add up, so that one login serves them all. */
  missingScope: z.string().optional(),
});

export function joinScopes(...scopes: (string | undefined)[]): string | undefined {
  return [...new Set(scopes.flatMap((scope) => scope?.match(/\S+/g) ?? []))].join(" ") || undefined;
}

/** The header may come twice, or offer other schemes first. Amazon's API Gateway renames it. */
export function parseChallenge(header: (name: string) => unknown): Challenge {
  const text = String(header("www-authenticate") ?? header("x-amzn-remapped-www-authenticate") ?? "");
  const pairs = [...text.matchAll(/\b(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))/g)];
  const field = (name: string): string | undefined => {
    const found = pairs.find(([, key]) => key?.toLowerCase() === name);
    return found?.[2] || found?.[3];
  };
  return { resourceMetadata: field("resource_metadata"), scope: field("scope"), error: field("error") };
}

export const challengeOf = ({ headers }: Response): Challenge => parseChallenge((name) => headers.get(name));

const fileOf = (server: OAuthServer): string => join(server.stateFolder, "challenges", basename(loginFile(server)));

/** Empty if there is none that can be read, as the next refusal writes it again. */
export function savedChallenge(server: OAuthServer): Partial<z.output<typeof savedSchema>> {
  try {
    return savedSchema.parse(JSON.parse(readFileSync(fileOf(server), "utf8")));
  } catch {
    return {};
  }
}

export function saveChallenge(server: OAuthServer, { resourceMetadata, scope, error }: Challenge): void {
  if (!resourceMetadata && !scope) return;
  const earlier = savedChallenge(server);
  const isStepUp = error === "insufficient_scope";
  const text = JSON.stringify({
    version: FORMAT_VERSION,
    resourceMetadata: resourceMetadata ?? earlier.resourceMetadata,
    scope: isStepUp ? earlier.scope : scope,
    missingScope: joinScopes(earlier.missingScope, isStepUp ? scope : undefined),
  });
  if (text === JSON.stringify(earlier) || text.length > LONGEST_FILE) return;
  try {
    replaceFile(fileOf(server), text, { flush: false });
  } catch (error) {
    server.log?.warn(`cannot save what it asks of a login: ${messageOf(error)}`);
  }
}

export const forgetChallenge = (server: OAuthServer): void => rmSync(fileOf(server), { force: true });
