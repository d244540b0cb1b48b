import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Tests mostly wait for other processes, so more workers than cores still helps.
    maxWorkers: 3,
    testTimeout: 40_000,
    hookTimeout: 40_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
  },
});
