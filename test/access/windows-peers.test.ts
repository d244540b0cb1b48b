import { expect, test } from "vitest";
import { windowsPeers } from "../../src/edge/http/peers.ts";

// Written after the two programs' formats, with a state in another language. No Windows has printed it.
const TABLE = `
  Proto  Lokale Adresse         Remoteadresse          Status           PID
  TCP    127.0.0.1:7447         127.0.0.1:50002        HERGESTELLT     100
  TCP    127.0.0.1:50001        127.0.0.1:7447         HERGESTELLT     200
  TCP    127.0.0.1:50002        127.0.0.1:7447         HERGESTELLT     20
  TCP    127.0.0.1:50003        127.0.0.1:7447         WARTEND         0
  TCP    127.0.0.1:50004        127.0.0.1:7447         ESTABLISHED
  TCP    [::1]:50005            [::1]:7447             ZWEI WORTE      200
`.replaceAll("\n", "\r\n");
const TASKS = '"node.exe","100","Console","1","20 K"\r\n"Cursor.exe","200","Console","20","1.024 K"\r\n';

test("on Windows a caller is the user's own only if the process at its end is among the user's", () => {
  const connections = [50001, 50002, 50003, 50004, 50005].map((port) => {
    const address = port === 50005 ? "::1" : "127.0.0.1";
    return { from: { address, port }, to: { address, port: 7447 } };
  });
  const peers = windowsPeers(connections, TABLE, TASKS);
  expect(connections.map((ends) => peers.get(ends))).toEqual(["own", "other", undefined, undefined, "own"]);
});
