import { echo, openSocket } from "./hosts.mjs";
import { cpuMicros } from "./subjects.mjs";

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 15);
const ROUND_MS = 400;
let serial = 0;

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * Loads one subject for a round, or for `calls` calls. `distinct` bounds the different arguments, to hit a cache.
 * `request` takes the place of the call to the echo tool.
 */
export async function load({
  subject,
  host,
  name = "a__echo",
  connections = 32,
  distinct = Infinity,
  large,
  calls = Infinity,
  request = echo,
}) {
  const sockets = await Promise.all(Array.from({ length: connections }, () => openSocket(subject.url, true)));
  const latencies = [];
  const [cpuBefore, startedAt] = [cpuMicros(subject), performance.now()];
  const hasTime = () => (calls === Infinity ? performance.now() - startedAt < ROUND_MS : latencies.length < calls);
  await Promise.all(
    sockets.map(async (socket) => {
      while (hasTime()) {
        const sentAt = performance.now();
        await request(host, socket, name, `call-${++serial % distinct}.`, large);
        latencies.push(performance.now() - sentAt);
      }
      socket.close();
    }),
  );
  const [cpu, count] = [cpuMicros(subject) - cpuBefore, latencies.length];
  return {
    cpu: cpu / count,
    perSecond: (1000 * count) / (performance.now() - startedAt),
    latency: 1000 * median(latencies),
  };
}

/**
 * Takes the measurements in turn, round after round, so that a noisy machine slows all alike. The first four rounds
 * only warm up. Gives each figure's mean over the rest.
 */
export async function alternate(measurements) {
  const rounds = [];
  for (let round = -4; round < ROUNDS; round++) {
    const figures = {};
    for (const [label, measure] of Object.entries(measurements))
      figures[label] = await (typeof measure === "function" ? measure() : load(measure));
    if (round >= 0) rounds.push(figures);
  }
  const of = (label, figure = "cpu") => rounds.reduce((sum, round) => sum + round[label][figure], 0) / ROUNDS;
  return { of, ratio: (a, b, figure) => (of(a, figure) / of(b, figure)).toFixed(2) };
}

export const row = (work, figure) => console.log(`| ${work} | ${figure} |`);
