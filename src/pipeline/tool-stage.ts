// What a program that uses the library sees of a call. These types are public, so they name nothing else of ours.

/** A call of a server's tool, by a host or by a script. */
export interface ToolCall {
  /** As hosts know it, such as `github__create_issue`. */
  readonly tool: string;
  /** The server's name in the config. */
  readonly server: string;
  readonly arguments: Record<string, unknown>;
  /** `id` is as in the audit log: `key:NAME`, `jwt:ISSUER#SUBJECT`, `dashboard` or `anonymous`. */
  readonly caller: { readonly id: string; readonly profile: string | undefined };
}

/** MCP's result of a tool call. */
export interface ToolResult {
  content: { type: string; text?: string; [member: string]: unknown }[];
  isError?: boolean;
  structuredContent?: unknown;
  [member: string]: unknown;
}

/**
 * A program's own step in every tool call. `next` makes the call, with other arguments if it is given any, and
 * rejects if the call ends without a result. To refuse the call, throw.
 *
 * @example
 * const noDeletes: ToolStage = (call, next) => {
 *   if (call.tool.includes("delete")) throw new Error("Nothing may be deleted today.");
 *   return next();
 * };
 */
export type ToolStage = (
  call: ToolCall,
  next: (args?: Record<string, unknown>) => Promise<ToolResult>,
) => ToolResult | Promise<ToolResult>;
