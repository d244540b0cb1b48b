import { GatewayError } from "./errors.ts";
import type { Json } from "./json.ts";

export function textParam({ value }: Json, key: string): string {
  const text = value[key];
  if (typeof text !== "string") throw new GatewayError("invalid_params", `Invalid params: ${key} must be a string`);
  return text;
}
