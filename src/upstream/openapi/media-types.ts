/** A media type without its parameters. */
export const essence = (mediaType: string): string => mediaType.replace(/;.*/s, "").trim().toLowerCase();

export const isJson = (mediaType: string): boolean => /[/+]json$/.test(essence(mediaType));

export const isText = (mediaType: string): boolean =>
  /^text\/|[/+-](json|ndjson|jsonl|json-seq|xml|yaml|toml|javascript|graphql|sql|jwt|urlencoded|diff|patch)$/.test(
    essence(mediaType),
  );

export const FORM = "application/x-www-form-urlencoded";
export const MULTIPART = "multipart/form-data";
export const BYTES = "application/octet-stream";
