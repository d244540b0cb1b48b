import { printable } from "./printable.ts";

export function say(line: string): void {
  process.stdout.write(`${printable(line)}\n`);
}
