import { openControlSocket } from "../admin/control/socket.ts";
import { loadConfig } from "../config/load.ts";
import { LOCAL_CALLER } from "../edge/local.ts";
import { type Switchboard, startGateway } from "../gateway.ts";
import { stopSignal } from "./running/lifetime.ts";
import { reloadOnChange } from "./running/reload.ts";
import { statusLines } from "./serve/summary.ts";
import { serviceLog } from "./terminal/log.ts";

/**
 * The token is in the fragment, which browsers never send. With `auth` on it goes only to a terminal:
 * anything else may be a log, whose readers are not all admins.
 */
function dashboardLine({ config, adminToken }: Switchboard, url: string): string {
  const page = new URL("/", url).href;
  const withToken = !config.auth || process.stdout.isTTY;
  return `Dashboard: ${withToken ? `${page}#token=${adminToken}` : `${page} (sign in with a key that has admin: true)`}\n`;
}

export async function serve(options: { config?: string; host?: string; port?: number }): Promise<number> {
  const gateway = await startGateway(loadConfig(options.config), { log: serviceLog });
  const stopped = stopSignal(gateway);
  try {
    reloadOnChange(gateway);
    const url = await gateway.listen(options);
    await openControlSocket(gateway.administer(), url);
    process.stdout.write(`Switchboard is serving MCP at ${url}\n${dashboardLine(gateway, url)}`);
    gateway.views
      .settled(LOCAL_CALLER)
      .then(() => gateway.drain.isDraining || process.stdout.write(statusLines(gateway)));
    await stopped;
    gateway.log.info("stopping once the calls in flight have ended");
  } finally {
    await gateway.close();
  }
  return 0;
}
