// The places in definitions and results where a server names one of its resources.
import { type Json, quote } from "../protocol/json.ts";

type Expose = (uri: string) => string;

export function exposeMember(json: Json, key: string, expose: Expose): Json {
  const uri = json.value[key];
  const exposed = typeof uri === "string" ? expose(uri) : uri;
  return exposed === uri ? json : json.with({ [key]: quote(exposed) });
}

export const namesApp = ({ text }: Json): boolean => /resourceUri"|outputTemplate"/.test(text);

/** MCP Apps' link to a `ui://` resource, also in its two older spellings. */
export function exposeMeta(json: Json, expose: Expose): Json {
  if (!namesApp(json)) return json;
  return json.map("_meta", (meta) => {
    const current = meta.map("ui", (ui) => exposeMember(ui, "resourceUri", expose));
    return exposeMember(exposeMember(current, "ui/resourceUri", expose), "openai/outputTemplate", expose);
  });
}

/** Rewrites the URIs in the result of a tool, a prompt, a read or a task. Everything else keeps its text. */
export function exposeResult(result: Json, expose: Expose): Json {
  // Most results name no resource, and are passed on without a look at their structure.
  if (!/"uri"|Uri"|Template"/.test(result.text)) return result;
  const contents = (item: Json): Json => exposeMember(item, "uri", expose);
  const block = (item: Json): Json => {
    if (item.value.type === "resource_link") return contents(item);
    return item.value.type === "resource" ? item.map("resource", contents) : item;
  };
  const own = (json: Json): Json => exposeMeta(json.map("content", block), expose);
  return own(result)
    .map("messages", (message) => message.map("content", block))
    .map("contents", contents)
    .map("result", own);
}
