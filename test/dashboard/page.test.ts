// The tests share one page, and run in this order.
import { describe } from "vitest";
import { formTests } from "./page/forms.ts";
import { overviewTests } from "./page/overview.ts";
import { profileTests } from "./page/profiles.ts";
import { resultTests } from "./page/results.ts";
import { executablePath, openPage } from "./page/setup.ts";
import { teamTests } from "./page/team.ts";

describe.skipIf(!executablePath)("the dashboard in a browser", () => {
  openPage();
  describe("its overview", overviewTests);
  describe("its tools and forms", formTests);
  describe("its results", resultTests);
  describe("its profiles", profileTests);
  describe("for a team", teamTests);
});
