/** The four lists, by the member of the result that holds each. */
export const LISTS = {
  tools: { method: "tools/list", feature: "tools", identity: "name" },
  prompts: { method: "prompts/list", feature: "prompts", identity: "name" },
  resources: { method: "resources/list", feature: "resources", identity: "uri" },
  resourceTemplates: { method: "resources/templates/list", feature: "resources", identity: "uriTemplate" },
} as const;

export type ListKind = keyof typeof LISTS;
export type Feature = (typeof LISTS)[ListKind]["feature"];

export const LIST_KINDS = Object.keys(LISTS) as ListKind[]; // `Object.keys` forgets the keys' type.
export const FEATURES: Feature[] = ["tools", "prompts", "resources"];
export const LIST_BY_METHOD = new Map<string, ListKind>(LIST_KINDS.map((kind) => [LISTS[kind].method, kind]));

export const changeNotice = (feature: Feature): string => `notifications/${feature}/list_changed`;
