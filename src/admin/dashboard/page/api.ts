// The gateway's API. Its addresses are relative, so the page also works under a proxy's path.
import type { ReplyReport, StateReport, ToolReport } from "../../reports.ts";

const STORED_AS = "switchboard-credential";

/** The gateway does not accept the credential. */
export class Refusal extends Error {}

/** It lasts as long as the tab, and unlike a cookie it is never sent to another port of this host. */
export const keepCredential = (credential: string): void => sessionStorage.setItem(STORED_AS, credential);

export const hasCredential = (): boolean => sessionStorage.getItem(STORED_AS) !== null;

async function request<Answer>(path: string, query: Record<string, string>, init?: RequestInit): Promise<Answer> {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(STORED_AS)}`, "content-type": "application/json" };
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { ...init, headers });
  if (response.ok) return response.json();
  // A proxy's error page is no JSON.
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? error ?? `The gateway answered with HTTP ${response.status}`;
  throw response.status === 401 || response.status === 403 ? new Refusal(message) : new Error(message);
}

export const fetchState = (): Promise<StateReport> => request("state", {}, { signal: AbortSignal.timeout(10_000) });

export const fetchOutput = (server: string): Promise<string[]> => request("output", { server });

export const fetchTools = (profile: string): Promise<ToolReport[]> => request("tools", { profile });

export const command = (action: "restart" | "clear-cache", server: string): Promise<unknown> =>
  request(action, { server }, { method: "POST" });

/** `args` is JSON text, so that numbers arrive as they were typed. */
export function callTool(profile: string, name: string, args: string, signal: AbortSignal): Promise<ReplyReport> {
  const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":${JSON.stringify(name)},"arguments":${args}}}`;
  return request("call", { profile }, { method: "POST", body, signal });
}
