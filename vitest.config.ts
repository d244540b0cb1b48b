import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Tests mostly wait for other processes, so more workers than cores still helps.
    maxWorkers: 4,
    // Loading the gateway anew for each file would take half a second each time. No test mocks a module.
    isolate: false,
    restoreMocks: true,
    unstubEnvs: true,
    // This only ends a test that hangs. On a busy machine, one that runs many commands takes half a minute.
    testTimeout: 90_000,
    hookTimeout: 40_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
  },
});
