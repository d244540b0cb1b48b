// server-everything listens on every interface, at a fixed port. Preloaded, this gives it a free one on loopback.
import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`loopback port ${this.address().port}`));
};
