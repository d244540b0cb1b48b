import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import type { HistorySettings } from "../../config/history-schema.ts";
import type { Log } from "../../log.ts";
import { maskJson, maskText } from "../../masking/mask.ts";
import type { Observer } from "../../pipeline/record.ts";
import { messageOf } from "../../protocol/errors.ts";
import { quote } from "../../protocol/json.ts";
import type { Secrets } from "../../secrets.ts";
import { appendLines } from "../append-lines.ts";
import { auditMembers, member } from "../audit.ts";
import { LineBuffer } from "../line-buffer.ts";
import { FORMAT_VERSION, prune, segmentFile, segmentLimits } from "./segments.ts";

const LONGEST_PAYLOAD = 16 * 1024;
/** Looked at past a cut, so that the cut leaves no part of a secret. */
const SECRET_MARGIN = 8 * 1024;

/** One gateway's part of the history. */
export class HistoryWriter {
  readonly folder: string;
  readonly settings: HistorySettings;
  #log: Log;
  #secrets: Secrets;
  #lines: LineBuffer;
  #limits: ReturnType<typeof segmentLimits>;
  #id = randomBytes(4).toString("hex");
  #segment: { file: string; startedAt: number; size: number } | undefined;
  #serial = 0;
  #pruner: NodeJS.Timeout;

  constructor(folder: string, settings: HistorySettings, log: Log, secrets: Secrets) {
    this.folder = folder;
    this.settings = settings;
    this.#log = log;
    this.#secrets = secrets;
    this.#limits = segmentLimits(settings);
    this.#lines = new LineBuffer("the history", log, (lines) => this.#write(lines));
    this.#pruner = setInterval(() => this.#prune(), this.#limits.ms).unref();
  }

  record: Observer = (record, { call, reply }) => {
    const { id, parent, host, reason } = record;
    let more = `,"id":"${id}"${member("parent", parent)}${member("host", host && this.#secrets.mask(host))}`;
    if (reason !== undefined) more += member("reason", maskText(this.#secrets, reason));
    if (this.settings.payloads) {
      more +=
        this.#payload("arguments", call.params.members.get("arguments")) + this.#payload("result", reply?.body.text);
    }
    this.#lines.add(`{"v":${FORMAT_VERSION},${auditMembers(record, this.#secrets)}${more}}`, this.#limits.bytes / 4);
  };

  /** Writes the lines that wait, for a reader in this process. */
  flush(): void {
    this.#lines.flush();
  }

  close(): void {
    clearInterval(this.#pruner);
    this.#lines.close();
    if (!this.#segment) this.#prune();
  }

  /** The JSON as it came, masked; or if it is too long, a string with its beginning. */
  #payload(key: string, json: string | undefined): string {
    if (json === undefined) return "";
    const longest = Math.min(LONGEST_PAYLOAD, this.#limits.bytes / 4);
    if (json.length <= longest) return `,"${key}":${maskJson(this.#secrets, json)}`;
    const start = maskText(this.#secrets, json.slice(0, longest + SECRET_MARGIN));
    const safe = json.length > longest + SECRET_MARGIN ? start.slice(0, -SECRET_MARGIN) : start;
    return `,"${key}":${quote(`${safe.slice(0, longest).toWellFormed()}… (cut from ${json.length} characters)`)}`;
  }

  #write(lines: string): { rest: string; error?: unknown } {
    const size = Buffer.byteLength(lines);
    let segment = this.#segment;
    if (!segment || segment.size + size > this.#limits.bytes || Date.now() - segment.startedAt > this.#limits.ms) {
      const startedAt = Date.parse(/"time":"([^"]+)"/.exec(lines)?.[1] ?? "");
      segment = { file: segmentFile(this.folder, startedAt, this.#id, ++this.#serial), startedAt, size: 0 };
      this.#prune();
    }
    try {
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    } catch (error) {
      return { rest: lines, error };
    }
    const outcome = appendLines(segment.file, lines);
    segment.size += size - Buffer.byteLength(outcome.rest);
    this.#segment = segment;
    return outcome;
  }

  #prune(): void {
    try {
      prune(this.folder, this.settings);
    } catch (error) {
      this.#log.warn(`cannot delete old history: ${messageOf(error)}`);
    }
  }
}
