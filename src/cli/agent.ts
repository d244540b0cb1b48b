// `switchboard agent`: the terminal's side of a conversation with a model.

import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { Client, type Transport } from "@modelcontextprotocol/client";
import { Conversation, type Listener } from "../agent/conversation.ts";
import { resolveEndpoint } from "../agent/endpoint.ts";
import { Model } from "../agent/model.ts";
import type { Call, CallOutcome } from "../agent/tools.ts";
import { loadConfig } from "../config/load.ts";
import { StdioHost } from "../edge/stdio.ts";
import type { Gateway } from "../gateway.ts";
import { PRODUCT } from "../lib/product.ts";
import { askApproval, hasKeyboard, Keyboard, TERMINAL_CAPABILITIES } from "../lib/terminal/input.ts";
import { commandLog, printable, remark, say } from "../lib/terminal/output.ts";
import { messageOf } from "../protocol/errors.ts";
import type { JsonObject } from "../protocol/json.ts";
import { splitLines } from "../protocol/lines.ts";
import {
  checkBridge,
  exitCodeOf,
  keyFolder,
  NO_LOG,
  onSignals,
  remoteConfig,
  type TargetOptions,
  withGateway,
} from "./command-gateway.ts";

/** Answers one question, or with none, chats. */
export async function agent(
  words: string[],
  options: SessionOptions & TargetOptions & { model?: string },
): Promise<number> {
  const question = words.length > 0 ? words.join(" ") : undefined;
  if (question?.trim() === "") throw new Error("The question is empty: give one, or leave it out to chat.");
  const config = loadConfig(options.config);
  const settings = { ...config.agent, model: options.model || config.agent.model };
  // First, so that a missing key is reported before any server starts.
  const model = new Model(resolveEndpoint(settings, config.env), settings);
  const { url } = options;
  const converse = async (gateway: Gateway, releaseSignals: () => void): Promise<number> => {
    const client = new Client({ ...PRODUCT, name: "switchboard-agent" }, { capabilities: TERMINAL_CAPABILITIES });
    try {
      await client.connect(transportTo(gateway));
      if (url) await checkBridge(gateway, { url });
      warnOfSlowServers(gateway);
      const session = new Session(new Conversation(client, model, settings), options);
      // The gateway sends no other request to a client that declares only approvals.
      client.fallbackRequestHandler = ({ params }, { mcpReq }) => session.answerRule(params, mcpReq.signal);
      if (gateway.isStopping) throw new Error("interrupted");
      // From here on the session handles signals, as Ctrl-C may be meant for only one turn.
      releaseSignals();
      return await session.run(question);
    } finally {
      await Promise.all([client.close(), model.close()]);
    }
  };
  const served = url ? remoteConfig(url, undefined, "legacy", keyFolder(options)) : config;
  const start = { onlyHost: new StdioHost(), waitsForLiveLists: Boolean(url) };
  return withGateway(served, converse, url ? NO_LOG : commandLog, start);
}

/** An SDK transport to a gateway in this process. */
function transportTo(gateway: Gateway): Transport {
  const [requests, replies] = [new PassThrough(), new PassThrough()];
  const transport: Transport = {
    async start() {
      replies.on(
        "data",
        splitLines(() => Infinity, { line: (text) => transport.onmessage?.(JSON.parse(text)), overflow() {} }),
      );
      gateway.serveStreams(requests, replies).then(() => transport.onclose?.());
    },
    send: async (message) => void requests.write(`${JSON.stringify(message)}\n`),
    close: async () => void requests.end(),
  };
  return transport;
}

function warnOfSlowServers({ servers }: Gateway): void {
  for (const server of servers) {
    const [state, listing] = [server.state, server.ranked[0]?.listing];
    if (state === "starting" && !listing) server.log.warn("is still starting, so the model lacks its tools for now");
  }
}

interface SessionOptions {
  yes?: boolean;
  json?: boolean;
}

/** One run of the command: a single question or a chat, and the signals that end a turn or the run. */
class Session {
  readonly #conversation: Conversation;
  readonly #options: SessionOptions;
  readonly #keyboard: Keyboard | undefined;
  readonly #ended = new AbortController();
  #turn: AbortController | undefined;
  #exitCode = 0;
  #lastAnswer: Promise<unknown> = Promise.resolve();

  constructor(conversation: Conversation, options: SessionOptions) {
    this.#conversation = conversation;
    this.#options = options;
    if (hasKeyboard()) this.#keyboard = new Keyboard(() => this.#onSignal("SIGINT"));
  }

  /** Resolves to the exit code. */
  async run(question: string | undefined): Promise<number> {
    const releaseSignals = onSignals((signal) => this.#onSignal(signal));
    // The reader has gone, as in `switchboard agent … | head`, so nobody wants the rest of the answer.
    process.stdout.on("error", () => this.#ended.abort());
    try {
      if (question === undefined) await this.#chat();
      else await this.#ask(question, new AbortController().signal);
      return this.#exitCode;
    } finally {
      releaseSignals();
    }
  }

  /** Puts a rule's question to the user, one at a time. `--yes` does not answer it: the config asked for a person. */
  answerRule(params: unknown, withdrawn: AbortSignal): Promise<JsonObject> {
    const signal = AbortSignal.any([withdrawn, this.#ended.signal]);
    const answer = this.#lastAnswer.then(() =>
      signal.aborted ? { action: "cancel" } : askApproval(params, this.#keyboard, signal),
    );
    this.#lastAnswer = answer;
    return answer;
  }

  async #chat(): Promise<void> {
    const { signal } = this.#ended;
    const lines = this.#keyboard?.questions(signal) ?? createInterface({ input: process.stdin, signal });
    if (this.#keyboard) remark("Ctrl-C cancels a turn, /clear forgets the conversation, Ctrl-D leaves.");
    try {
      for await (const line of lines) {
        const question = line.trim();
        if (question === "/exit" || signal.aborted) break;
        if (question === "/clear") this.#conversation.forget();
        else if (question) await this.#chatTurn(question);
      }
    } finally {
      // An open pipe would keep the process alive.
      process.stdin.destroy();
    }
  }

  async #chatTurn(question: string): Promise<void> {
    this.#turn = new AbortController();
    try {
      await this.#ask(question, this.#turn.signal);
    } catch (error) {
      // A person can try again; a pipe's later questions may build on the one that failed.
      if (!this.#keyboard) throw error;
      new Report(false).note(messageOf(error));
    } finally {
      this.#turn = undefined;
    }
  }

  async #ask(question: string, cancelled: AbortSignal): Promise<void> {
    const signal = AbortSignal.any([cancelled, this.#ended.signal]);
    const report = new Report(this.#options.json ?? false);
    const listener: Listener = {
      onText: (text) => report.text(text),
      onCall: (call) => report.call(call),
      onNotice: (sentence) => report.note(sentence),
      approve: (call) => this.#approve(call, report, signal),
    };
    try {
      report.end({ answer: await this.#conversation.ask(question, listener, signal) });
    } catch (error) {
      report.end({ error: signal.aborted ? "Cancelled." : messageOf(error) });
      if (!signal.aborted) throw error;
      report.note("Cancelled.");
    }
  }

  async #approve(call: Call, report: Report, signal: AbortSignal): Promise<boolean> {
    if (this.#options.yes) return true;
    if (!this.#keyboard) {
      report.note(`${call.name} is not read-only and there is no terminal to ask: pass --yes to allow it.`);
      return false;
    }
    // In full: the user answers for all of it.
    report.note(`${call.name} is not read-only. Arguments: ${JSON.stringify(call.arguments)}`);
    return this.#keyboard.confirm("Run it?", signal);
  }

  #onSignal(signal: NodeJS.Signals): void {
    if (signal === "SIGINT" && this.#turn) {
      this.#turn.abort();
      return;
    }
    this.#exitCode = exitCodeOf(signal);
    this.#ended.abort();
  }
}

const MAX_SHOWN = 500;

/** Shows one turn: the answer on stdout, as it streams or as JSON at the end, and everything else on stderr. */
class Report {
  readonly #json: boolean;
  readonly #calls: (Call & Partial<CallOutcome>)[] = [];
  #midLine = false;

  constructor(json: boolean) {
    this.#json = json;
  }

  text(piece: string): void {
    if (this.#json) return;
    process.stdout.write(printable(piece));
    this.#midLine = !piece.endsWith("\n");
  }

  /** The number pairs a call's start with its end when several run at once. */
  call(call: Call): (outcome: CallOutcome) => void {
    const entry = { ...call };
    const label = `[${this.#calls.push(entry)}] ${call.name}`;
    this.note(`${label} ${shorten(JSON.stringify(call.arguments))}`);
    return (outcome) => {
      Object.assign(entry, outcome);
      const { status, result, durationMs } = outcome;
      if (status === "ok") this.note(`${label} took ${durationMs} ms`);
      else if (status === "failed") this.note(`${label} failed after ${durationMs} ms. ${shorten(result)}`);
      else this.note(`${label} ${status}`);
    };
  }

  /** Always one line, so that a tool's words cannot pass for a prompt of ours. */
  note(text: string): void {
    this.#endLine();
    remark(text.replace(/\r?\n/g, " "));
  }

  /** A script learns of the calls that were made even when the turn failed. */
  end(ending: { answer: string } | { error: string }): void {
    this.#endLine();
    if (this.#json) say(JSON.stringify({ answer: null, ...ending, calls: this.#calls }));
  }

  #endLine(): void {
    if (this.#midLine) process.stdout.write("\n");
    this.#midLine = false;
  }
}

function shorten(text: string): string {
  return text.length > MAX_SHOWN ? `${text.slice(0, MAX_SHOWN)}…` : text;
}
