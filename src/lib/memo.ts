interface Node<Value> {
  value?: Value;
  next?: WeakMap<object, Node<Value>>;
}

/** Stands for an input that is absent. */
export const NONE = {};

/**
 * Remembers what was built from some immutable objects, for as long as all of them are in use.
 * A change replaces an object, and so rebuilds only what depended on it.
 */
export class Memo<Value> {
  #root: Node<Value> = {};

  get(inputs: readonly object[], build: () => Value): Value {
    let node = this.#root;
    for (const input of inputs) {
      node.next ??= new WeakMap();
      let child = node.next.get(input);
      if (!child) {
        child = {};
        node.next.set(input, child);
      }
      node = child;
    }
    node.value ??= build();
    return node.value;
  }
}
