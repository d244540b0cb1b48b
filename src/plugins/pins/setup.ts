import type { Setup } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { hasChanged, unpinned, withholding } from "./pins.ts";

const changedError = (id: string | undefined, server: string): GatewayError =>
  new GatewayError("refused", `${id} has changed since it was pinned; review with \`switchboard pin\``, { server });

export const setup: Setup = (gateway) => {
  const { services } = gateway;
  gateway.hook("definitions", (tools, { source, listing }) => {
    const changed = new Set(unpinned(source.settings.pins, listing));
    const withheld = tools.filter((tool) => changed.has(tool));
    if (withheld.length === 0) return tools;
    source.log.warn(withholding(withheld));
    return tools.filter((tool) => !changed.has(tool));
  });

  // A skill that is in no list cannot have been pinned. Hosts check a skill's files against the digests in its entry.
  gateway.hook("skill", (listed, { settings: { pins }, log }) => {
    if (!pins || !listed) return !pins;
    if (!hasChanged(pins.skills, listed)) return true;
    log.warn(withholding([listed]));
    return false;
  });

  // A server may answer with another entry than it lists.
  gateway.hook("policy", (next) => (call) => {
    const { source, target } = call.context.route;
    const { pins } = source.settings;
    if (call.method !== "skills/get" || !pins) return next(call);
    return next(call).then((reply) => {
      const json = reply.body.object("skill");
      const id = JSON.parse(target.changes.uri ?? "null");
      if (json && hasChanged(pins.skills, { id, json })) throw changedError(id, source.name);
      return reply;
    });
  });

  // The core sends no call to a tool that has changed since the call was routed. This only says why it is withheld.
  gateway.hook("relay", (next) => (call) => {
    const { source, target } = call.context.route;
    const id = target.tool?.definition.id;
    if (!source.settings.pins) return next(call);
    return next(call).catch((thrown) => {
      const listing = GatewayError.from(thrown).code === "outdated" && source.listingFor(call.caller);
      if (!listing || !unpinned(source.settings.pins, listing).some((tool) => tool.id === id)) throw thrown;
      throw changedError(id, source.name);
    });
  });

  // `pin` saw a fresh start of the server. What a process that has run since before that lists would stay withheld.
  const pinsBefore = new WeakMap(services.servers.map((server) => [server, server.settings.pins]));
  gateway.hook("reloaded", () => {
    for (const server of services.servers) {
      const { pins } = server.settings;
      if (!pinsBefore.has(server) || JSON.stringify(pins) === JSON.stringify(pinsBefore.get(server))) continue;
      for (const instance of server.instances)
        if (instance.listing && unpinned(pins, instance.listing).length > 0) instance.restart();
    }
  });
};
