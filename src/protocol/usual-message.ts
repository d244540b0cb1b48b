import { Json } from "./json.ts";
import type { Request, Response } from "./messages.ts";

const ID = String.raw`"jsonrpc":"2\.0","id":(0|[1-9]\d*|"[\w-]*")`;
/** `.` takes no line break, so the body is on one line. */
const BODY = String.raw`(?:"method":"tools/call","params"|"(result)"):(\{.*\})`;
const ID_FIRST = new RegExp(String.raw`^\{${ID},${BODY}\}$`);
const ID_LAST = new RegExp(String.raw`^\{${BODY},${ID}\}$`);

function message(id: string, isResult: boolean, text: string): Request | Response | undefined {
  try {
    // If this parses, it is one value, and the message has no members but those that the pattern matched.
    const body = new Json(text, JSON.parse(text));
    return isResult ? { kind: "result", id, body } : { kind: "request", id, method: "tools/call", params: body };
  } catch {
    return undefined;
  }
}

/**
 * Reads a tool call or a result in one of the two layouts that SDKs write, and gives nothing for any other text.
 * It saves parsing the envelope, and scanning the body for its end.
 */
export function usualMessage(text: string): Request | Response | undefined {
  const first = ID_FIRST.exec(text);
  if (first) return message(first[1] ?? "", first[2] !== undefined, first[3] ?? "");
  const last = ID_LAST.exec(text);
  return last ? message(last[3] ?? "", last[1] !== undefined, last[2] ?? "") : undefined;
}
