// The gateway's API. Its addresses are relative, so the page also works under a proxy's path.

import type { CallRecord } from "../../../../protocol/reports.ts";
import type {
  ApprovalReport,
  HistoryReport,
  PayloadReport,
  StateReport,
  ToolReport,
  TrialReport,
} from "../../reports.ts";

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

export const fetchOutput = (server: string): Promise<string[]> => request("output", { server });

export const fetchTools = (profile: string): Promise<ToolReport[]> => request("tools", { profile });

/** The names of the tools that match, best first. */
export const searchTools = (profile: string, query: string): Promise<string[]> => request("search", { profile, query });

export const fetchHistory = (query: Query, signal?: AbortSignal): Promise<HistoryReport> =>
  request("history", query, { signal });

export const fetchPayloads = ({ id, time }: CallRecord): Promise<PayloadReport> =>
  request("payloads", { id, endedAt: String(Date.parse(time)) });

export const fetchApprovals = (): Promise<ApprovalReport[]> => request("approvals", { standing: "1" });

export const decide = (decision: "approve" | "reject" | "withdraw", id: string): Promise<ApprovalReport> =>
  request(decision, { id }, POST);

export const restart = (server: string): Promise<{ did: "start" | "restart" | "nothing" }> =>
  request("restart", { server }, POST);

export const clearCache = (server: string): Promise<unknown> => request("clear-cache", { server }, POST);

/** `args` is JSON text, so that numbers arrive as they were typed. */
export function startTrial(profile: string, name: string, args: string): Promise<TrialReport> {
  const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":${JSON.stringify(name)},"arguments":${args}}}`;
  return request("trial", { profile }, { ...POST, body });
}

export const fetchTrial = (id: string): Promise<TrialReport> => request("trial", { id });

/** It is sent even if the page is closing. */
export const cancelTrial = (id: string): Promise<unknown> => request("cancel", { id }, { ...POST, keepalive: true });
