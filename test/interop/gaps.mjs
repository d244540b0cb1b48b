// What cannot work, and why. docs/languages.md says the same to users. Everything else must pass.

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
  "A modern host gets log messages only if it sets logLevel, as FastMCP does.": ({ check, client, mode, hostEra }) =>
    check === "logs" && mode === "plain" && hostEra === "modern" && client !== "fastmcp",
  "A modern host hears of list changes only if it listens, as Go does.": ({ check, client, mode, hostEra }) =>
    check === "changes" && mode === "plain" && hostEra === "modern" && client !== "go",
};

/** Gives the reason why a check must fail, if there is one. */
export const gapFor = (facts) => Object.keys(GAPS).find((reason) => GAPS[reason](facts));
