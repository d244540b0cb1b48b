import { Console } from "node:console";
import { findProgram, isFile } from "../lib/programs.ts";
import { exitAfterOutput, remark } from "../lib/terminal/output.ts";
import { messageOf } from "../protocol/errors.ts";
import { program } from "./commands.ts";

// stdout carries the protocol or a result, which a plugin's `console.log` would corrupt.
globalThis.console = new Console(process.stderr);
// A reader that has gone, as after `| head`, is no error of ours.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

/** PowerShell drops the bare `--` of `add NAME -- COMMAND`. This puts it back before a word that names a program. */
function restoreSeparator(argv: string[]): void {
  const options = [program, ...program.commands.filter((one) => one.name() === "add")].flatMap((one) => one.options);
  const takesValue = (word?: string): boolean =>
    options.some(({ required, long, short }) => required && word && (word === long || word === short));
  const [first = 0, , third = 0] = [...argv.keys()].filter(
    (at) => at > 1 && !argv[at]?.startsWith("-") && !takesValue(argv[at - 1]),
  );
  if (argv[first] !== "add" || third === 0 || argv.slice(0, third).includes("--")) return;
  if (isFile(findProgram(String(argv[third]), process.env.PATH, process.cwd()) ?? "")) argv.splice(third, 0, "--");
}

async function main(): Promise<void> {
  try {
    if (process.platform === "win32") restoreSeparator(process.argv);
    await program.parseAsync();
  } catch (error) {
    remark(messageOf(error));
    process.exitCode = 1;
  }
  await exitAfterOutput();
}

main();
