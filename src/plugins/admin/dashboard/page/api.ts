// The gateway's API. Its addresses are relative, so the page also works under a proxy's path.

import type { HistoryReport, StateReport } from "../../reports.ts";

type Query = Record<string, string>;

const STORED_AS = "switchboard-credential";
export const POST = { method: "POST" };

/** The gateway does not accept the credential. */
export class Unauthorized extends Error {}

/** No answer came from the gateway. */
export class Unreachable extends Error {}

/** It lasts as long as the tab, and unlike a cookie it is never sent to another port of this host. */
export const keepCredential = (credential: string): void => sessionStorage.setItem(STORED_AS, credential);

/** Forgets what the page remembers of its user's choices, but not the credential. */
export function forgetChoices(): void {
  for (const key of Object.keys(sessionStorage)) if (key !== STORED_AS) sessionStorage.removeItem(key);
}

export const hasCredential = (): boolean => sessionStorage.getItem(STORED_AS) !== null;

export async function request<Answer>(path: string, query: Query, init?: RequestInit): Promise<Answer> {
  const credential = sessionStorage.getItem(STORED_AS) ?? "";
  // Neither could be a credential, and a header cannot even carry the second.
  if (/(…|\.\.\.)$/.test(credential))
    throw new Unauthorized("The token is cut off: it ends in “…”. Copy the whole link.");
  if (/[^ -~]/.test(credential))
    throw new Unauthorized("A key or token has only plain ASCII characters, and this has others.");
  const headers = { authorization: `Bearer ${credential}`, "content-type": "application/json" };
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { ...init, headers }).catch((cause) => {
    throw new Unreachable("The gateway cannot be reached. Is it running?", { cause });
  });
  if (response.ok) return response.json();
  // A proxy's error page is no JSON.
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? error ?? `The gateway answered with HTTP ${response.status}`;
  throw response.status === 401 || response.status === 403 ? new Unauthorized(message) : new Error(message);
}

export const fetchState = (): Promise<StateReport> => request("state", {}, { signal: AbortSignal.timeout(10_000) });

export const fetchHistory = (query: Query, signal?: AbortSignal): Promise<HistoryReport> =>
  request("history", query, { signal });

/**
 * Gives a function that reads `path` and shows the answer. One that a later answer has overtaken is dropped, as it would
 * bring back what has ended. So is a failure: a gateway that is out of reach is reported once, at the top of the page.
 */
export function poller<Answer>(path: string, query: Query, show: (answer: Answer) => void): () => Promise<void> {
  let [lastAsked, lastShown] = [0, 0];
  return async () => {
    const asked = ++lastAsked;
    const answer = await request<Answer>(path, query).catch(() => undefined);
    if (!answer || asked < lastShown) return;
    lastShown = asked;
    show(answer);
  };
}
