import { Json } from "../../protocol/json.ts";
import type { Definition } from "../lists/definitions.ts";
import { isRead, type Tool } from "./api.ts";

/** The gateway wrote this text itself. Parsing and checking it as a stranger's would cost as much as the document. */
export const defineTool = ({ name, definition, returns, operation }: Tool): Definition => ({
  id: name,
  json: new Json(definition),
  readOnly: isRead(operation.method),
  returns,
});
