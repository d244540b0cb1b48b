// What cannot work, and why. docs/reference/languages.md says the same to users. Everything else must pass.

/**
 * Some pairs meet only through the gateway. In a session, Go lists an array as an output schema, for which Python
 * refuses the whole list. And Rust does not fall back to a session when Go's `server/discover` names only those.
 */
export const canMeetDirectly = ({ client, server, mode }) =>
  server !== "go" || !(["python", "fastmcp"].includes(client) || (client === "rust" && mode === "modern"));

/** Whether a check can be tried at all. */
export function isPossible({ check, client, server, via, isThorough }) {
  if (check === "restart") return isThorough && via !== "direct";
  // The Java SDK has neither.
  if (check === "cancellation") return client !== "java" && server !== "java";
  return check !== "input_required" || server !== "java";
}

const GAPS = {
  "In the modern era, a server cannot ask in mid-call.": ({ check, server, serverEra }) =>
    serverEra === "modern" &&
    (check === "elicitation" || (check === "sampling" && ["fastmcp", "rust"].includes(server))),
  "FastMCP and Rust servers refuse input_required in a session.": ({ check, server, serverEra }) =>
    check === "input_required" && serverEra === "legacy" && ["fastmcp", "rust"].includes(server),
  "In a session, a Rust server gives an array only as text.": ({ check, server, serverEra }) =>
    check === "arrays" && serverEra === "legacy" && server === "rust",
  "A Go server logs only after logging/setLevel, which the gateway sends.": ({ check, client, server, via }) =>
    check === "logs" && via === "direct" && server === "go" && client !== "go",
  "A modern host gets log messages only if it sets logLevel, as FastMCP does.": ({ check, client, mode, hostEra }) =>
    check === "logs" && mode === "plain" && hostEra === "modern" && client !== "fastmcp",
  "A modern host hears of list changes only if it listens, as Go does.": ({ check, client, mode, hostEra }) =>
    check === "changes" && mode === "plain" && hostEra === "modern" && client !== "go",
};

/** Gives the reason why a check must fail, if there is one. */
export const gapFor = (facts) => Object.keys(GAPS).find((reason) => GAPS[reason](facts));
