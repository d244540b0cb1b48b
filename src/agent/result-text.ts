import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";

/** A tool's result as text, which is all that a tool message can hold. */
export function resultText({ content, structuredContent }: CallToolResult): string {
  const text = content.map(blockText).join("\n");
  const complete = structuredContent === undefined || isRepeatedIn(text, structuredContent);
  return (complete ? text : `${text}\n${JSON.stringify(structuredContent)}`.trimStart()) || "(no output)";
}

export function cut(text: string, limit: number): string {
  // APIs reject half a surrogate pair, be it of this cut or of a tool's own.
  const shown = text.slice(0, limit).toWellFormed();
  return text.length <= limit
    ? shown
    : `${shown}\n[Cut: only the first ${limit} of ${text.length} characters are shown.]`;
}

function blockText(block: ContentBlock): string {
  switch (block.type) {
    case "text":
      return block.text;
    case "resource_link":
      return `[Link to ${block.name}: ${block.uri}]`;
    case "resource":
      return "text" in block.resource
        ? `[${block.resource.uri}]\n${block.resource.text}`
        : `[Binary resource ${block.resource.uri}, not shown]`;
    default:
      return `[${block.type} (${block.mimeType}), not shown]`;
  }
}

/** Most servers repeat their structured result as text, and sending both would double its cost. Some only summarise. */
function isRepeatedIn(text: string, value: unknown): boolean {
  // The search is quadratic at worst, so a long text is taken to be no summary.
  if (text.length > 50_000) return true;
  if (typeof value === "object" && value !== null) {
    return text !== "" && Object.values(value).every((member) => isRepeatedIn(text, member));
  }
  return text.includes(String(value)) || text.includes(JSON.stringify(value));
}
