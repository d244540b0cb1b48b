// Every element is made here, from properties and text nodes, so no text can ever become markup.

export type Child = Node | string | false | undefined;

type Properties<Tag extends keyof HTMLElementTagNameMap> = Partial<HTMLElementTagNameMap[Tag]>;

const present = (children: Child[]): (Node | string)[] =>
  children.filter((child) => child !== false && child !== undefined);

/** @example h("button", { className: "primary", onclick: send }, "Send") */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Properties<Tag> | string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...present(children));
  return element;
}

export function svg(tag: string, attributes: Record<string, string | number>, ...children: Child[]): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...present(children));
  return element;
}

export function byId<Type extends HTMLElement>(id: string, type: new () => Type): Type {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/** Replaces an element's children unless they would be the same, which keeps a selection in them alive. */
export function fill(parent: Element, ...children: Child[]): void {
  const next = parent.cloneNode();
  for (const child of present(children)) next.appendChild(typeof child === "string" ? new Text(child) : child);
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

/** Makes these elements the children. The focus stays where it is, or passes to what takes its element's place. */
export function arrange(parent: Element, children: Element[]): void {
  const focused = document.activeElement;
  const focusedAt = [...parent.children].findIndex((child) => child.contains(focused));
  const wanted = new Set(children);
  for (const old of [...parent.children]) if (!wanted.has(old)) old.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focusedAt < 0 || focused === document.activeElement) return;
  const successor = focused?.isConnected ? focused : (children[focusedAt] ?? children.at(-1));
  const target = successor instanceof HTMLDetailsElement ? successor.firstElementChild : successor;
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}

/**
 * Gives a function that shows items in `parent`, and returns their rows. A row lasts as long as an item has its key, so
 * that it stays open, and keeps the focus and a selection.
 */
export function keyedList<Item, Row extends { element: Element; update(item: Item): void }>(
  parent: Element,
  keyOf: (item: Item) => string,
  create: (item: Item) => Row,
): (items: Item[]) => Row[] {
  let byKey = new Map<string, Row>();
  return (items) => {
    byKey = new Map(items.map((item) => [keyOf(item), byKey.get(keyOf(item)) ?? create(item)]));
    for (const item of items) byKey.get(keyOf(item))?.update(item);
    const elements = [...byKey.values()].map(({ element }) => element);
    arrange(parent, elements);
    return [...byKey.values()];
  };
}

const SHOWN_MS = 4000;
const toast = byId("toast", HTMLElement);
let timer: number | undefined;

export function announce(text: string): void {
  toast.textContent = text;
  clearTimeout(timer);
  timer = setTimeout(() => toast.replaceChildren(), SHOWN_MS);
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The two clicks of a double-click come within this, and quick work can end between them. */
export const DOUBLE_CLICK_MS = 500;

/** A button that does its work once, however it is pressed meanwhile, and announces what the work says or throws. */
export function action(label: string, work: () => Promise<string>, className = ""): HTMLButtonElement {
  const button = h("button", { type: "button", className }, label);
  button.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
  button.addEventListener("click", async ({ detail }) => {
    // A button that is really disabled would lose the focus.
    if (detail > 1 || button.closest("[aria-disabled=true]")) return;
    button.ariaDisabled = "true";
    announce(await work().catch(messageOf));
    setTimeout(() => button.removeAttribute("aria-disabled"), DOUBLE_CLICK_MS);
  });
  return button;
}

/** Makes a change that may resize what is above `anchor`, and scrolls so that it stays where it is on the screen. */
export function keepInPlace(anchor: Element | undefined, change: () => void): void {
  const before = anchor?.getBoundingClientRect().top ?? 0;
  change();
  if (anchor?.checkVisibility()) scrollBy(0, anchor.getBoundingClientRect().top - before);
}
