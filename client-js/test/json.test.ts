import assert from "node:assert/strict";
import { test } from "node:test";
import { ExactNumber, parse, stringify } from "../src/json.js";

test("a number is a number unless that would change it", () => {
  const text = '[10.50, 1e21, -0.1, 9007199254740993, 0.10000000000000000001, 1e400, "9007199254740993 \\" 1e400"]';
  const exact = [new ExactNumber("0.10000000000000000001"), new ExactNumber("1e400")];
  assert.deepEqual(parse(text), [10.5, 1e21, -0.1, 9007199254740993n, ...exact, '9007199254740993 " 1e400']);
});

test("what JSON.stringify would change is refused, with its path", () => {
  const circle: unknown[] = [];
  circle.push(circle);
  for (const value of [Number.NaN, new Map(), [undefined], () => 1, new Date("never"), new Uint8Array(1), circle]) {
    assert.throws(() => stringify({ amount: value }, "payload"), { name: "TypeError", message: /^payload\.amount/ });
  }
});

test("a key named __proto__ stays data", () => {
  const text = '{"__proto__":{"id":9007199254740993}}';
  assert.equal(stringify(parse(text)), text);
});

test("ten megabytes of escapes are read", () => {
  const text = '\\"\n'.repeat(2_000_000);
  assert.deepEqual(parse(stringify([text, 2n ** 64n])), [text, 2n ** 64n]);
});

test("any value comes back the same", () => {
  let seed = 1;
  const below = (limit: number) => {
    seed = (seed * 48271) % 2147483647;
    return seed % limit;
  };
  const some = <Item>(make: () => Item) => Array.from({ length: below(4) }, make);
  const text = () => some(() => ['"', "\\", "1e5", "-", "한", "\n", "\ud83d"][below(7)]).join("");
  const makers: (() => unknown)[] = [
    () => null,
    text,
    () => (below(2000) - 1000.5) * 10 ** (below(30) - 25),
    () => 2n ** 60n + BigInt(below(1000)),
    () => new ExactNumber(`-${below(99)}.${"3".repeat(25)}e${below(9)}`),
    () => some(value),
    () => Object.fromEntries(some(() => [text(), value()])),
  ];
  const value = (): unknown => makers[below(makers.length)]?.();
  for (let round = 0; round < 2000; round++) {
    const given = value();
    assert.deepEqual(parse(stringify(given)), given);
  }
});
