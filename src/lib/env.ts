// Windows ignores the case of a variable's name, and so does `process.env` there. A copy of it does not.

/** The one spelling of a variable's name. */
export const envName = (name: string): string => (process.platform === "win32" ? name.toUpperCase() : name);

/** A copy in which each variable is found under its `envName`. */
export const copyEnv = <Value>(env: Record<string, Value>): Record<string, Value> =>
  Object.fromEntries(Object.entries(env).map(([name, value]) => [envName(name), value]));

/** Lays each set of variables over those before it. Given both `PATH` and `Path`, Node would always pass on `PATH`. */
export const mergeEnv = <Value>(...layers: Record<string, Value>[]): Record<string, Value> =>
  Object.fromEntries(new Map(layers.flatMap(Object.entries).map((entry) => [envName(entry[0]), entry])).values());
