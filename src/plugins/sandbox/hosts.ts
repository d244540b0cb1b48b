// The entries of `sandbox.network`.

import { isIPv4 } from "node:net";

const WEB_PORTS = [80, 443];
const ENTRY = /^(\*\.)?((?:[a-z\d_-]{1,63}\.)*[a-z\d_-]{1,63})(?::(\d{1,5}))?$/;

export interface ListedHost {
  /** A name in lower case, or an IPv4 address. */
  name: string;
  /** Whether it stands for the names below `name`, and not for `name` itself. */
  isWildcard: boolean;
  ports: number[];
}

/** Gives nothing for an entry that is malformed. */
export function parseHost(entry: string): ListedHost | undefined {
  const [, star, name, port] = ENTRY.exec(entry.toLowerCase()) ?? [];
  if (!name || (port && (Number(port) < 1 || Number(port) > 65_535))) return undefined;
  // A resolver reads a name that ends in a number, such as `127.1`, as an address.
  if (/(^|\.)(\d+|0x[\da-f]*)$/.test(name) && (star || !isIPv4(name))) return undefined;
  return { name, isWildcard: star !== undefined, ports: port ? [Number(port)] : WEB_PORTS };
}

export const covers = (host: ListedHost, name: string): boolean =>
  host.isWildcard ? name.endsWith(`.${host.name}`) : name === host.name;
