import type { Lease } from "./source.ts";

/** A lease on something that the gateway answers itself, where nothing starts or ends. */
export const localLease = (call: Lease["call"]): Lease => ({
  key: "",
  isRemote: false,
  resetAt: 0,
  era: "modern",
  isClosing: false,
  call,
  release() {},
});
