// Restates Swagger 2.0 in the words of OpenAPI 3, one operation at a time, so that a bad one costs only itself.
import { entriesOf, type JsonObject, listOf } from "../../../protocol/json.ts";
import { baseType, FORM, MULTIPART } from "../api.ts";
import { type References, textOf } from "./references.ts";

const DELIMITED: Record<string, string> = { ssv: "spaceDelimited", tsv: "tabDelimited", pipes: "pipeDelimited" };
const FLOWS: Record<string, string> = { application: "clientCredentials", accessCode: "authorizationCode" };

/** A parameter holds its schema's keywords itself. */
const schemaOf = ({ required: _, schema, ...keywords }: JsonObject): unknown => schema ?? keywords;

function serializationOf({ type, collectionFormat, in: place }: JsonObject): JsonObject {
  if (type !== "array") return {};
  const plain = place === "query" || place === "formData" ? "form" : "simple";
  return { style: DELIMITED[textOf(collectionFormat)] ?? plain, explode: collectionFormat === "multi" };
}

const contentOf = (types: string[], media: JsonObject): JsonObject =>
  Object.fromEntries((types.length > 0 ? types : ["application/json"]).map((type) => [type, media]));

function formOf(fields: JsonObject[], consumes: string[]): JsonObject {
  const types = consumes.map(baseType);
  const isMultipart =
    fields.some(({ type }) => type === "file") || (types.includes(MULTIPART) && !types.includes(FORM));
  const byName = (read: (field: JsonObject) => unknown): JsonObject =>
    Object.fromEntries(fields.map((field) => [field.name, read(field)]));
  const required = fields.filter((field) => field.required === true).map(({ name }) => name);
  const media = {
    schema: { type: "object", properties: byName(schemaOf), required },
    encoding: byName(serializationOf),
  };
  return { required: required.length > 0, content: contentOf([isMultipart ? MULTIPART : FORM], media) };
}

/** Takes an operation whose `parameters` are followed and merged with its path's. */
export function upgradeOperation(
  operation: JsonObject,
  parameters: JsonObject[],
  document: JsonObject,
  references: References,
): JsonObject {
  const types = (key: string): string[] => listOf(operation[key] ?? document[key]).map(String);
  const body = parameters.find((parameter) => parameter.in === "body");
  const fields = parameters.filter((parameter) => parameter.in === "formData");
  const form = fields.length > 0 ? formOf(fields, types("consumes")) : undefined;
  const upgradeResponse = (response: unknown): JsonObject => ({
    // A getter, so that a broken `$ref` throws inside `Responses.read`, where it does not cost the operation.
    get content() {
      return contentOf(types("produces").length > 0 ? types("produces") : ["*/*"], references.follow(response));
    },
  });
  return {
    ...operation,
    parameters: parameters
      .filter((parameter) => parameter.in !== "body" && parameter.in !== "formData")
      .map((parameter) => ({ ...parameter, ...serializationOf(parameter), schema: schemaOf(parameter) })),
    requestBody: body ? { ...body, content: contentOf(types("consumes"), { schema: body.schema }) } : form,
    responses: Object.fromEntries(entriesOf(operation.responses).map(([code, one]) => [code, upgradeResponse(one)])),
  };
}

/** Of several schemes, it prefers the one that fetched the document from the same host, and then https. */
export function swaggerServer({ host, basePath, schemes }: JsonObject, location: URL): string {
  const path = textOf(basePath).replace(/^\/*/, "/");
  if (!textOf(host)) return path;
  const offered = listOf(schemes);
  const preferred = [...(location.host === host ? [location.protocol.slice(0, -1)] : []), "https", "http"];
  return `${preferred.find((scheme) => offered.includes(scheme)) ?? preferred[0]}://${textOf(host)}${path}`;
}

export function upgradeSecurityScheme(scheme: JsonObject): JsonObject {
  if (scheme.type === "basic") return { type: "http", scheme: "basic" };
  return scheme.type === "oauth2" ? { ...scheme, flows: { [FLOWS[textOf(scheme.flow)] ?? "other"]: scheme } } : scheme;
}
