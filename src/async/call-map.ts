/**
 * A map for what comes and goes with every call. A long-lived `Map` leaves its outgrown tables in V8's old
 * generation, where their entries keep finished calls alive until a full collection: a large share of
 * the gateway's CPU. Here the tables hold only boxes, which `delete` empties.
 */
export class CallMap<Key extends string | number, Value> {
  #boxes = new Map<Key, { value: Value | undefined }>();

  get size(): number {
    return this.#boxes.size;
  }

  get(key: Key): Value | undefined {
    return this.#boxes.get(key)?.value;
  }

  set(key: Key, value: Value): void {
    this.#boxes.set(key, { value });
  }

  /** Gives what it removed. */
  delete(key: Key): Value | undefined {
    const box = this.#boxes.get(key);
    if (!box) return undefined;
    const { value } = box;
    box.value = undefined;
    this.#boxes.delete(key);
    return value;
  }

  entries(): [Key, Value][] {
    return [...this.#boxes].flatMap(([key, { value }]): [Key, Value][] => (value === undefined ? [] : [[key, value]]));
  }

  values(): Value[] {
    return this.entries().map(([, value]) => value);
  }
}
