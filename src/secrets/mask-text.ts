// Masks the gateway's own secrets and well-known token formats in text.
import type { Secrets } from "./secrets.ts";
import { maskTokens } from "./token-formats.ts";

/** For logs and records: masks every secret and token, wherever it stands. */
export const maskText = (secrets: Secrets, text: string): string => maskTokens(secrets.mask(text), "***");

/** This much text after a cut is masked too, so that the cut leaves no part of a secret. */
const SECRET_MARGIN = 8 * 1024;

/** At most the first `maxLength` characters, masked. */
export function maskStart(secrets: Secrets, text: string, maxLength: number): string {
  if (text.length <= maxLength) return maskText(secrets, text).slice(0, maxLength);
  const start = maskText(secrets, text.slice(0, maxLength + SECRET_MARGIN));
  const safe = text.length > maxLength + SECRET_MARGIN ? start.slice(0, -SECRET_MARGIN) : start;
  // A slice alone would keep the whole text alive, and that can be megabytes long.
  return structuredClone(safe.slice(0, maxLength));
}
