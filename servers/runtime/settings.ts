export type Env = Readonly<Record<string, string | undefined>>;

/** A variable's value. An empty one counts as unset, as `KEY=` in a `.env` file means. */
export function setting(env: Env, name: string): string | undefined {
  return env[name]?.trim() || undefined;
}

export function urlSetting(env: Env, name: string): URL | undefined {
  const value = setting(env, name);
  if (value === undefined) return undefined;
  // The value stays out of the message: it may hold a password.
  if (!/^https?:\/\//i.test(value) || !URL.canParse(value)) {
    throw new Error(`${name} must be a URL that starts with http:// or https://`);
  }
  return new URL(value);
}

/** Whether a feature that is on by default has been left on. */
export function enabledSetting(env: Env, name: string): boolean {
  const value = setting(env, name) ?? "true";
  if (/^(true|yes|on|1)$/i.test(value)) return true;
  if (/^(false|no|off|0)$/i.test(value)) return false;
  throw new Error(`${name} must be true or false`);
}
