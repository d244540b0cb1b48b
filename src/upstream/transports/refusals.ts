// What a server means by an error status.
import { GatewayError } from "../../protocol/errors.ts";

/** Enough for a message, and it bounds what the patterns below can cost. */
const READ_CHARACTERS = 2000;

const GONE = "not found|not exist|unknown|invalid|no valid|expired|terminated|closed|missing|required|no such|stale";
const SESSION_GONE = new RegExp(`session.{0,60}(${GONE})|(${GONE}).{0,30}session|no (active )?session`, "i");
const UNINITIALISED = /(not|un|expect\w*|before|re-?|must).{0,12}initiali[sz]/i;
/** "The browser session" or "a checkout session" is a tool's own. */
const OUR_SESSION = new RegExp(
  `(^|[^a-z\\s]|\\b(${GONE}|mcp|sse|http|transport|the|this|no|active|valid|find|for))\\s*session`,
  "i",
);

const isPage = (body: string): boolean => /^\s*</.test(body);

const wordsOf = (body: string): string => body.slice(0, READ_CHARACTERS).replaceAll("_", " ");

export const namesLostSession = (body: string): boolean =>
  [SESSION_GONE, UNINITIALISED].some((pattern) => pattern.test(wordsOf(body)));

export function statusFailure(status: number, body: string): GatewayError {
  const excerpt = isPage(body) ? "" : body.replace(/\s+/g, " ").trim();
  const said = excerpt && excerpt.length <= 500 ? `: ${excerpt}` : "";
  const unquoted = `it answered HTTP ${status}`;
  return new GatewayError("unavailable", unquoted + said, {
    unquoted,
    // nginx asks for a client certificate in a page, and not in the handshake.
    reason: /No required SSL certificate/.test(body)
      ? "certificate_needed"
      : status === 429
        ? "rate_limited"
        : "http_status",
    httpStatus: status,
    said: body.slice(0, READ_CHARACTERS),
  });
}

/**
 * The failure of a request whose session the server has forgotten, if that is what it says.
 * The specification has 404 for it, but servers use any status.
 */
export function lostSession(status: number, body: string, hasSessionId: boolean): GatewayError | undefined {
  const words = wordsOf(body);
  const isMentioned = namesLostSession(body) || (!isPage(body) && /session|initiali[sz]/i.test(words));
  if (status === 429 || !(isMentioned || (status === 404 && hasSessionId))) return undefined;
  // A 5xx, or a vague word, may come from a tool that has run and has sessions of its own.
  const isOurs = hasSessionId && OUR_SESSION.test(words) && (status === 400 || SESSION_GONE.test(words));
  const wasTurnedAway = (status === 404 && hasSessionId) || (status < 500 && (isOurs || UNINITIALISED.test(words)));
  if (wasTurnedAway) return new GatewayError("unavailable", "it has forgotten the session", { delivery: "unsent" });
  const { message, details } = statusFailure(status, body);
  const next = "; a new session is opened";
  const unquoted = details.unquoted + next;
  return new GatewayError("unavailable", message + next, { delivery: "unknown", httpStatus: status, unquoted });
}
