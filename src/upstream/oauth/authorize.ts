import type { RemoteLaunch } from "../../config/servers.ts";
import type { Secrets } from "../../log.ts";

export interface OAuthServer {
  name: string;
  launch: RemoteLaunch;
  stateFolder: string;
  env: Record<string, string>;
  secrets: Secrets;
}

/** Gives an access token other than the one that the server has just refused, or throws why there is none. */
export async function authorize(_server: OAuthServer, _refused: string | undefined): Promise<string> {
  throw new Error("it answered HTTP 401; put a token in its headers");
}
