import { execFileSync } from "node:child_process";
import { join } from "node:path";

/** The files of a self-signed certificate for localhost. */
export function localCertificate(lab, openssl) {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(lab.folder, name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost".split(" ");
  const names = ["-addext", "subjectAltName=DNS:localhost"];
  execFileSync(openssl, [...request, ...names, "-keyout", key, "-out", cert], { stdio: "ignore" });
  return { key, cert };
}
