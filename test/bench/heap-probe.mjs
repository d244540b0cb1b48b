// Preloaded into a gateway: on SIGUSR2 it prints the bytes that are still held after a full collection.
process.on("SIGUSR2", () => {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  process.stdout.write(`held ${heapUsed + external}\n`);
});
