// Where a browser may be sent with a code.
const LOOPBACK = /^(https?:\/\/(?:localhost|127\.0\.0\.1|\[::1\]))(?::\d{1,5})?(?=$|[/?])/i;

export const isLoopback = (uri: string): boolean => LOOPBACK.test(uri);

/** https or loopback, in characters that every parser reads alike, with no login or fragment. */
export function isUsableRedirect(uri: string): boolean {
  if (!/^[!-~]+$/.test(uri) || /[#\\]/.test(uri) || !URL.canParse(uri)) return false;
  return isLoopback(uri) || /^https:\/\/[^/?@]+($|[/?])/i.test(uri);
}

/** Exactly, but for a loopback port, which a native program learns only when it runs (RFC 8252). */
export const matchesRedirect = (registered: string, asked: string): boolean =>
  isUsableRedirect(asked) && registered.replace(LOOPBACK, "$1") === asked.replace(LOOPBACK, "$1");

/** Keeps the URI's own query as it is spelt. */
export function withQuery(uri: string, parameters: Record<string, string | undefined>): string {
  const given = Object.entries(parameters).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]));
  return `${uri}${uri.includes("?") ? "&" : "?"}${new URLSearchParams(Object.fromEntries(given))}`;
}
