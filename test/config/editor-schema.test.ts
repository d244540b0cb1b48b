import { AjvJsonSchemaValidator } from "@modelcontextprotocol/server/validators/ajv";
import { expect, test } from "vitest";
import { generated } from "../../scripts/reference.mjs";
import { Lab } from "../fixtures/lab.ts";

const validate = new AjvJsonSchemaValidator().getValidator(JSON.parse(generated["gateway.schema.json"]));

test("an editor takes one text for a list, and a variable for a switch, wherever the loader does", () => {
  const config = {
    servers: { a: { command: "x", inheritEnv: "AWS_*", sandbox: { read: "notes" } } },
    profiles: { p: { servers: "a" } },
    history: "${KEEP}",
  };
  expect(new Lab().load(config, { KEEP: "false" })).toMatchObject({
    history: false,
    profiles: { p: { servers: ["a"] } },
  });
  expect(validate(config).errorMessage).toBeUndefined();
});
