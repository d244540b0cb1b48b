// Asks a server what it offers now. Only commands such as `check` and `pin` do that.

import type { Principal } from "../call.ts";
import { valueWithin } from "../lib/async.ts";
import type { Problem } from "../protocol/errors.ts";
import { type Inspection, Instance } from "./instance.ts";
import type { Server } from "./server.ts";

/** Connects, lazy or not, as the first of these principals that can use the server. */
export async function inspect(server: Server, principals: Principal[], patienceMs: number): Promise<Inspection> {
  const { keys } = server;
  await Promise.all(principals.map((one) => keys.learn(one)));
  const principal = principals.find((one) => keys.of(one));
  const instance = principal && server.listerFor({ principal });
  if (instance) return inspectInstance(instance, patienceMs);
  const withVariables = principals.filter((one) => keys.ofVariables(one));
  if (keys.plugin && withVariables.length > 0) return { problem: keys.plugin.problem(withVariables) };
  return { problem: lackOf(server.settings.callerVariables) };
}

/** Whether the server also speaks the modern era, which this finds out on a process or connection of its own. */
export async function speaksModern(server: Server, patienceMs: number): Promise<boolean> {
  const trial = new Instance(server, { id: "trial", isEraTrial: true }, undefined);
  const { listing } = await inspectInstance(trial, patienceMs);
  await trial.close();
  return listing !== undefined;
}

/** Starts the server if need be, and waits for its lists or for why it has none. Stops one that fails. */
async function inspectInstance(instance: Instance, patienceMs: number): Promise<Inspection> {
  const listed = instance
    .start()
    // A start does not wait for slow skills, but pins must have them.
    .then(() => instance.backend?.lists?.refreshing("skills"))
    .then(() => true);
  const hasOutcome = await valueWithin(listed, patienceMs);
  const { listing, health } = instance;
  const { problem } = health;
  if (hasOutcome && listing && !problem) return { listing };
  instance.stop();
  const why = [`no answer within ${patienceMs / 1000} s`, instance.remark?.() ?? []].flat().join("; ");
  return { problem: problem ?? health.describe(why, { reason: "no_answer" }, true) };
}

function lackOf(variables: string[]): Problem {
  const claims = variables.flatMap((name) => /^claims\.(.*)/.exec(name)?.[1] ?? []);
  const example = claims.map((name) => `${name}=VALUE`).join(" ");
  const advice = example && `; name a person with --claims "${example}"`;
  const message = `no caller has the variables ${variables.join(", ")}${advice}`;
  // The reason brings advice about `variables`, which cannot give a claim.
  return { message, reason: claims.length < variables.length ? "no_caller_variables" : undefined };
}
