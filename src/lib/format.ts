// Durations and sizes as the config writes them.

export const DURATION = /^\d+(\.\d+)? ?(ms|s|m|h|d)$/;
export const SIZE = /^\d+(\.\d+)? ?[KkMmGg]?[Bb]$/;

const MILLISECONDS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const BYTES: Record<string, number> = { b: 1, kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30 };

/** The milliseconds in a text that matches `DURATION`, or the bytes in one that matches `SIZE`. */
export function parseQuantity(text: string): number {
  const unit = text.replace(/[\d. ]/g, "").toLowerCase();
  return Math.round(Number.parseFloat(text) * (MILLISECONDS[unit] ?? BYTES[unit] ?? 0));
}

export const formatDuration = (ms: number): string =>
  ms % 60_000 === 0 ? `${ms / 60_000}m` : ms % 1000 === 0 ? `${ms / 1000}s` : `${ms}ms`;

export const formatSize = (bytes: number): string =>
  bytes % 2 ** 20 === 0 ? `${bytes / 2 ** 20}MB` : bytes % 2 ** 10 === 0 ? `${bytes / 2 ** 10}KB` : `${bytes}B`;

/** Words as a POSIX shell would take them. What follows an option such as `--token`, and a URL's password, is left out. */
export function commandLine(words: string[]): string {
  const secretOption = /^--?[\w-]*(key|token|secret|password|passwd|auth|header)s?(=|$)/i;
  const shown = (word: string, at: number): string => {
    if (secretOption.exec(words[at - 1] ?? "")?.[2] === "" && !word.startsWith("-")) return "***";
    const plain = secretOption.test(word)
      ? word.replace(/=.*/s, "=***")
      : word.replace(/(:\/\/[^\s/:@]*:)[^\s/@]+@/, "$1***@");
    return /^[\w@%+=:,./*-]+$/.test(plain) ? plain : `'${plain.replaceAll("'", "'\\''").replaceAll("\n", "\\n")}'`;
  };
  return words.map(shown).join(" ");
}
