import { lazy } from "../../lib/lazy.ts";
import { stateFolder } from "../../lib/paths.ts";
import type { Setup } from "../../plugin.ts";
import { quote } from "../../protocol/json.ts";
import { maskStart } from "../../secrets/mask-text.ts";
import { DEFAULT_SETTINGS, historyFolder, ownerOf } from "./segments.ts";
import { HistoryWriter, openAuditLog } from "./writer.ts";

const loadReader = lazy(() => import("./reader.ts"));

export const setup: Setup = (gateway, config) => {
  const { services } = gateway;
  const { audit } = config;
  // A reload may be removing a key, so an audit log that cannot be opened must not hold it up.
  const isReload = config !== services.config;
  if (audit) {
    const auditLog = gateway.keep(`audit ${audit}`, ({ log }) => openAuditLog(audit, log, isReload));
    gateway.hook("ended", auditLog.record);
    gateway.hook("authFailed", ({ code, message }, { socket }) => {
      const reason = maskStart(services.secrets, message, 300);
      auditLog.recordFailure({ outcome: code, reason, address: socket.remoteAddress });
    });
  }

  const settings = config.history ?? (!services.isEmbedded && DEFAULT_SETTINGS);
  if (!settings) return;
  const folder = historyFolder(stateFolder(config.env));
  const owner = ownerOf(config.file);
  const writer = gateway.keep(
    `history ${owner} ${quote(settings)}`,
    () => new HistoryWriter(folder, owner, settings, services),
  );
  gateway.hook("ended", writer.record);
  gateway.hook("history", {
    hasPayloads: settings.payloads,
    async *newestFirst(search) {
      writer.lines.flush();
      yield* (await loadReader()).readHistory(folder, { ...search, isNewestFirst: true });
    },
  });
};
