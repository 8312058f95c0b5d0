// Run by shipping.py, in the folder where it has put a model in both forms, its rows and their margins.
import assert from "node:assert";
import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-web";
import { labels, load } from "./model.mjs";

const rows = new Float32Array(new Uint8Array(readFileSync("rows.f32")).buffer);
const width = labels.length;
const model = await load();
assert(Buffer.from(model.predictRaw(rows).buffer).equals(readFileSync("margins")));

ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync("model.onnx"), { logSeverityLevel: 3 });
const tensorOf = (values) => new ort.Tensor("float32", values, [values.length / width, width]);
const calls = {
  treecomp: model.predictProba ?? model.predict,
  "onnxruntime-web": (values) => session.run({ [session.inputNames[0]]: tensorOf(values) }, session.outputNames.slice(-1)),
};

const figures = {};
for (const size of [1, rows.length / width]) {
  for (const [name, call] of Object.entries(calls)) {
    let best = Infinity;
    for (let round = 0, end = performance.now() + 1000; round < 3 || performance.now() < end; round++) {
      const count = Math.max(size, 1000);
      const start = performance.now();
      for (let row = 0; row < count; row += size) await call(rows.subarray(row * width, (row + size) * width));
      best = Math.min(best, (performance.now() - start) / count);
    }
    figures[`${name}, ${size}`] = Math.round(best * 1e6);
  }
}
console.log(JSON.stringify(figures));
