/** Repeatable choices, from Park and Miller's generator. */
export function seeded(seed) {
  let state = (Math.abs(seed) % 2_147_483_646) + 1;
  const below = (limit) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
  return { below, pick: (items) => items[below(items.length)], oneIn: (odds) => below(odds) === 0 };
}
