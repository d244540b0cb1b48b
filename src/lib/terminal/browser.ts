import { spawn } from "node:child_process";
import { systemProgram } from "../programs.ts";

/** Windows's `start` is part of a shell, which would read the `&` in a URL. */
const OPENERS: Record<string, [string, ...string[]]> = {
  darwin: ["open"],
  win32: [systemProgram("rundll32.exe"), "url.dll,FileProtocolHandler"],
};

/** Tries to show a web page, in `BROWSER` or the system's own. Any other scheme could start any program. */
export function openBrowser(url: URL, env: { BROWSER?: string }): void {
  if (url.protocol !== "https:" && url.protocol !== "http:") return;
  const [program, ...args] = env.BROWSER ? [env.BROWSER] : (OPENERS[process.platform] ?? ["xdg-open"]);
  // The address is printed as well, so a machine with no browser is no failure.
  spawn(program, [...args, url.href], { stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}
