// What commands ask of the person at the terminal.

import { createInterface, emitKeypressEvents, type Key } from "node:readline";
import { Writable } from "node:stream";
import { dig, type JsonObject } from "../../protocol/json.ts";
import { APPROVAL } from "../../protocol/questions.ts";
import { remark } from "./output.ts";

const YES = /^y(es)?$/i;

/** Whether there is a person to ask. Stdout may still go to a file. */
export const hasKeyboard = (): boolean => process.stdin.isTTY && process.stderr.isTTY;

/** The user's side of a terminal: questions, approvals and Ctrl-C. Prompts go to stderr, to keep stdout for answers. */
export class Keyboard {
  readonly #onInterrupt: () => void;
  #history: string[] = [];
  #typedAhead = "";
  #isChatting = false;

  constructor(onInterrupt: () => void) {
    this.#onInterrupt = onInterrupt;
  }

  /**
   * The user's questions, until Ctrl-D. The terminal stays raw in between, so that Ctrl-C is a key for us rather
   * than a signal to every process in the foreground, and typing does not run into the answer.
   */
  async *questions(signal: AbortSignal): AsyncGenerator<string> {
    emitKeypressEvents(process.stdin);
    this.#isChatting = true;
    try {
      for (;;) {
        const question = await this.#read("> ", signal, true);
        if (question === undefined) return;
        yield question;
      }
    } finally {
      this.#isChatting = false;
      process.stdin.off("keypress", this.#onKeyBetweenPrompts).setRawMode(false).pause();
    }
  }

  /** Keys pressed in a chat before the prompt appeared do not count as an answer. */
  async confirm(prompt: string, signal?: AbortSignal): Promise<boolean> {
    return YES.test((await this.#read(`${prompt} [y/N] `, signal, false))?.trim() ?? "");
  }

  #read(prompt: string, signal: AbortSignal | undefined, isQuestion: boolean): Promise<string | undefined> {
    if (signal?.aborted) return Promise.resolve(undefined);
    const { stdin: input, stderr: output } = process;
    input.off("keypress", this.#onKeyBetweenPrompts);
    const editor = createInterface({ input, output, prompt, signal, history: isQuestion ? this.#history : [] });
    editor.prompt();
    if (isQuestion) {
      editor.write(this.#typedAhead);
      this.#typedAhead = "";
      editor.on("history", (history) => {
        this.#history = history;
      });
    }
    const lines: string[] = [];
    editor.on("line", (line) => {
      // Pasted lines arrive together, and make one question.
      if (lines.push(line) === 1) setImmediate(() => editor.close());
    });
    editor.on("SIGINT", () => {
      if (!isQuestion || !editor.line) return this.#onInterrupt();
      // As in a shell, Ctrl-C first clears what has been typed.
      editor.write(null, { ctrl: true, name: "e" });
      editor.write(null, { ctrl: true, name: "u" });
    });
    return new Promise((resolve) => {
      editor.once("close", () => {
        if (lines.length === 0 || editor.line) output.write("\n");
        if (this.#isChatting) input.on("keypress", this.#onKeyBetweenPrompts).setRawMode(true).resume();
        resolve(lines.length === 0 ? undefined : [...lines, editor.line].join("\n"));
      });
    });
  }

  readonly #onKeyBetweenPrompts = (text: string | undefined, key: Key): void => {
    if (key.ctrl && key.name === "c") this.#onInterrupt();
    else if (key.name === "backspace") this.#typedAhead = this.#typedAhead.replace(/.$/u, "");
    else this.#typedAhead += text?.replace(/\s/g, " ").replace(/\p{Cc}/gu, "") ?? "";
  };
}

/** Reads one line from the terminal, without showing it if it is a secret. Throws on Ctrl-C and Ctrl-D. */
export function prompt(question: string, { isSecret = false } = {}): Promise<string> {
  const output = isSecret ? new Writable({ write: (_chunk, _encoding, done) => done() }) : process.stderr;
  const editor = createInterface({ input: process.stdin, output, terminal: true });
  if (isSecret) process.stderr.write(question);
  return new Promise((resolve, reject) => {
    editor.on("close", () => reject(new Error("\nInterrupted; nothing was changed.")));
    editor.question(question, (answer) => {
      if (isSecret) process.stderr.write("\n");
      resolve(answer.trim());
      editor.close();
    });
  });
}

/** Asks a question whose answer is no by default. Throws as `prompt` does. */
export const confirm = async (question: string): Promise<boolean> => YES.test(await prompt(`${question} [y/N] `));

/** A terminal answers a rule's questions, and not a server's. */
export const TERMINAL_CAPABILITIES = { experimental: { [APPROVAL]: {} } };

/** Puts a rule's question to the user, and gives the elicitation's result. There is no `keyboard` without a terminal. */
export async function askApproval(params: unknown, keyboard?: Keyboard, signal?: AbortSignal): Promise<JsonObject> {
  remark(String(dig(params, "message")));
  if (!keyboard) remark("A rule asks for approval, and there is no terminal to ask on.");
  const isAllowed = await keyboard?.confirm("Allow it?", signal);
  return isAllowed ? { action: "accept", content: { approve: true } } : { action: "decline" };
}
