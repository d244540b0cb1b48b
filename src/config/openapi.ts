// A server that is a REST API with an OpenAPI document.
import { fileURLToPath, pathToFileURL } from "node:url";
import { z } from "zod";
import type { ServerSettings } from "./servers.ts";

export interface OpenApiLaunch {
  /** The document's URL, which may be a file's. */
  document: string;
  /** Whether the config has a `url`. If not, the document's URL stands in for it, and the document names the server. */
  hasUrl: boolean;
}

const isRemote = (document: string): boolean => /^https?:\/\//i.test(document);

export const openApiSchema = z
  .string()
  .min(1)
  .refine(
    (document) => (/^\w{2,}:\/\//.test(document) ? /^(https?|file):/i.test(document) && URL.canParse(document) : true),
    "expected a file, or a URL that starts with https:// or http://",
  );

export function documentUrl(document: string, resolvePath: (path: string) => string): string {
  return (isRemote(document) || /^file:\/\//i.test(document) ? new URL(document) : pathToFileURL(resolvePath(document)))
    .href;
}

/** What is wrong with the keys beside `openapi`, if anything. */
export function openApiMistake(entry: {
  url?: string;
  transport?: string;
  era?: string;
  oauth?: { tokenUrl?: string };
}): string | undefined {
  if (entry.url !== undefined && !isRemote(entry.url))
    return "has openapi, so its url must start with https:// or http://";
  const unused = (["transport", "era"] as const).find((key) => entry[key] !== undefined);
  if (unused) return `has openapi, which takes no ${unused}`;
  if (entry.oauth && !entry.oauth.tokenUrl)
    return "has openapi, so oauth needs tokenUrl and, for a browser, authorizationUrl";
  return undefined;
}

/** A reload starts a failed server at once, so a document that has been mended should cause one. */
export const localDocuments = (servers: ServerSettings[]): string[] =>
  servers.flatMap(({ launch }) =>
    launch.kind === "remote" && launch.openapi?.document.startsWith("file:///")
      ? fileURLToPath(launch.openapi.document)
      : [],
  );
