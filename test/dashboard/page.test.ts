// The tests of each group share one page, and run in this order.
import { describe } from "vitest";
import { approvalTests } from "./page/approvals.ts";
import { callTests } from "./page/calls.ts";
import { formTests } from "./page/forms.ts";
import { overviewTests } from "./page/overview.ts";
import { personTests } from "./page/person.ts";
import { profileTests } from "./page/profiles.ts";
import { resultTests } from "./page/results.ts";
import { schemaTests } from "./page/schemas.ts";
import { smallConfig } from "./page/servers.ts";
import { sessionTests } from "./page/sessions.ts";
import { executablePath, lab, openPage, PHONE, WIDE } from "./page/setup.ts";
import { signInTests } from "./page/sign-in.ts";
import { teamTests } from "./page/team.ts";

describe.skipIf(!executablePath)("the dashboard in a browser", () => {
  openPage();
  describe("its overview", overviewTests);
  describe("its tools and forms", formTests);
  describe("its results", resultTests);
  describe("its profiles", profileTests);
  describe("for a team", teamTests);
});

describe.skipIf(!executablePath).each([
  { screen: "a wide screen", viewport: WIDE, isDark: false },
  { screen: "a dark phone", viewport: PHONE, isDark: true },
])("the dashboard on $screen", (look) => {
  openPage({ ...look, changes: () => smallConfig(lab) });
  describe("its calls", callTests);
  describe("its approvals", approvalTests);
  describe("its schemas and results", schemaTests);
  describe("its sign-in", signInTests);
  describe("its sessions", sessionTests);
  describe("for a person", personTests);
});
