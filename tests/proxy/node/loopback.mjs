// Preloaded into each program: it may connect to this machine only.
import net from "node:net";

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const host = typeof first === "object" ? first.host : second;
  if (typeof host === "string" && !["127.0.0.1", "localhost"].includes(host)) {
    throw new Error(`tests reach loopback only, not ${host}`);
  }
  return connect.apply(this, args);
};
