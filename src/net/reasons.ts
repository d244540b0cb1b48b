import type { Reason } from "../protocol/reasons.ts";

/** By the codes of Node and OpenSSL. The first that matches counts. */
const REASONS: [code: RegExp, reason: Reason][] = [
  [/^CERT_HAS_EXPIRED$|ALTNAME/, "certificate_invalid"],
  [/CERT|^UNABLE_TO_(VERIFY|GET_ISSUER)/, "certificate_untrusted"],
  [/^ERR_SSL|^EPROTO$/, "not_tls"],
  [/^(ENOTFOUND|EAI_AGAIN)$/, "unknown_host"],
  [/^ECONNREFUSED$/, "connection_refused"],
];

/** The reason behind a socket's error, or behind an error that one caused. */
export function networkReason(error: unknown): Reason | undefined {
  if (!(error instanceof Error)) return undefined;
  const code = "code" in error ? String(error.code) : "";
  return REASONS.find(([pattern]) => pattern.test(code))?.[1] ?? networkReason(error.cause);
}
