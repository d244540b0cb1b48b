export { differences, isAsPinned } from "../upstream/pins.ts";
