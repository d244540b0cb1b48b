import { maskJson, maskText } from "../../masking/mask.ts";
import type { Secrets } from "../../masking/secrets.ts";
import { Json } from "../../protocol/json.ts";
import { LIST_KINDS } from "../../protocol/lists.ts";
import { createListing, type Listing } from "./listing.ts";

/** A listing as `redact` shows, pins and saves it. */
export function maskListing(secrets: Secrets, { greeting, lists: given }: Listing): Listing {
  const lists = { ...given };
  for (const kind of LIST_KINDS) {
    const masked = given[kind].map((definition) => {
      const text = maskJson(secrets, definition.json.text);
      return text === definition.json.text ? definition : { ...definition, json: new Json(text) };
    });
    // A list with no secret stays the same array, which saves hashing it again.
    if (masked.some((definition, at) => definition !== given[kind][at])) lists[kind] = masked;
  }
  const { instructions } = greeting;
  return createListing({ ...greeting, instructions: instructions && maskText(secrets, instructions) }, lists);
}
